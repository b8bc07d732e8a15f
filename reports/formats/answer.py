"""The answer of a check of one kernel, on one screen: verdict, faults, and what was covered."""

import re
from collections.abc import Iterator
from itertools import accumulate
from math import prod
from pathlib import PurePath

from opcert.reports.formats import html
from opcert.reports.records import Excerpt, Failure, Report, Result, Status, Verdict
from opcert.reports.text import summary
from opcert.reports.text.causes import Cause, causes
from opcert.reports.text.changes import change_lines
from opcert.reports.text.failure import cases_text, headline, no_example_text, replay_command
from opcert.reports.text.numbers import counted
from opcert.reports.text.outlook import outlook
from opcert.reports.verdicts import Exit, exit_status, is_hurried, is_only_hurried
from opcert.specs.errors import printable

#: So many faults are told with their examples. The others get a line each.
_TOLD = 3
_WIDTH, _INPUTS, _FACTS, _LOG_LINES, _LONGEST = 72, 4, 2, 3, 200
_FRAME = re.compile(r'^  File ".*(?:\n    .*)*', re.MULTILINE)
_NOISE = re.compile(r"[ ~^]*|Fatal Python error: .*|Timeout \(.*|.*\(most recent call \w+\):")
_NOT_ITS_OWN = (
    *(f"{PurePath(__file__).parents[2] / part}/" for part in ("conformance/pairs", "backends")),
    *(f"-packages/{package}/" for package in ("torch", "triton", "numpy")),
    "/ctypes/",
)


def render(report: Report, has_page: bool, write_error: str | None = None) -> str:
    (backend,), found = report.backends, causes(report)
    rule = summary.rule_text(report, backend.name)
    where = ", ".join(filter(None, map(backend.description.get, ("device", "mode"))))
    lines = [f"{backend.name}: {_verdict(report)} ({rule}{where and '; '}{where})"]
    unvaried = dict.fromkeys(name for result in report.results for name in result.unvaried)
    if found:
        lines[0] += f": {outlook([f for result in report.results for f in result.failures])}"
    elif unvaried:
        lines[0] += f"; never varied: {summary.clipped(', '.join(unvaried), _LONGEST)}"
    for k, cause in enumerate(found):
        lines += [""] * (k <= _TOLD) + [f"{k + 1}. {_title(cause, report)}"]
        details = _details(cause.failure, report.run.out) if k < _TOLD else ()
        lines += [f"   {line}" for line in details]
    lines += ["", *(line for result in report.results for line in _coverage(result))]
    lines += [
        f"- {summary.clipped(note, 2 * _LONGEST)}"
        for note in summary.caveats(report, with_gaps=False)
        if note.removeprefix("not a full run: ") not in lines[0]
    ]
    if report.baseline:
        lines += [
            f"Against {report.baseline.file}:",
            *change_lines(report.baseline.changes, report),
        ]
    if write_error:
        lines.append(f"ERROR: {write_error}")
    elif has_page:
        lines.append(f"Report: {PurePath(report.run.out, html.NAME)}")
    return "\n".join(printable(line, keep="\n") for line in lines)


def _verdict(report: Report) -> str:
    """The word "incomplete" alone would not tell a quick pass from a check that showed nothing."""
    (verdict,), against = report.verdicts.values(), f"against {report.results[0].op}"
    if verdict is not Verdict.INCOMPLETE:
        return f"{verdict.replace('_', ' ')} {against}"
    if exit_status(report) is Exit.OK:
        hurried = any(map(is_hurried, report.results))
        gap = "the budget left out cases" if hurried else "this was not a full check"
        *_, last = gap, *report.run.shortfalls
        return f"no fault found {against}, but {summary.clipped(last, _LONGEST)}"
    return f"no verdict {against}, since too little was checked"


def _title(cause: Cause, report: Report) -> str:
    dtypes = [cause.result.dtype, *(result.dtype for result, _ in cause.others)]
    where = f"{', '.join(dict.fromkeys(dtypes))}: " * (len(report.results) > 1)
    cases = sum(cause.failure.cases.values())
    count = f"; in {counted(cases, 'case')}"
    if len(cause.failure.cases) > 1:
        count = f"; {cases_text(cause.failure)}"
    return f"{where}{summary.clipped(headline(cause.failure), _LONGEST)}{count}"


def _details(failure: Failure, folder: str) -> Iterator[str]:
    yield from map(_tensor, failure.inputs[:_INPUTS])
    if more := failure.inputs[_INPUTS:]:
        yield summary.clipped(f"and {', '.join(one.name for one in more)}", _LONGEST)
    if failure.attrs:
        yield ", ".join(f"{name}={value}" for name, value in failure.attrs.items())
    if mismatch := failure.mismatch:
        accepted = " or ".join(
            " to ".join(dict.fromkeys(end.text for end in ends)) for ends in mismatch.accepted
        )
        place = f"{mismatch.name or 'output'}{list(mismatch.index) or ''}"
        yield f"{place} is {mismatch.got.text}, but should be {accepted}"
    elif failure.message not in headline(failure):
        yield summary.clipped(failure.message.partition("\n")[0], _LONGEST)
    for line in _own_lines(failure.log)[-_LOG_LINES:]:
        yield summary.clipped(f"| {line}", _LONGEST)
    yield from [fact for fact in failure.facts if "--allow " not in fact][:_FACTS]
    # The other way to be excused is a declaration, which only a backend's class can make.
    excuses = [fact.partition(", or if ")[0] for fact in failure.facts if "--allow " in fact]
    yield from excuses or ["no allowance would excuse it"] * bool(mismatch)
    yield replay_command(failure, folder) or no_example_text(failure)


def _own_lines(log: str) -> list[str]:
    """What the kernel printed, and the last place in its own code. The report has all the log."""
    frames = [frame for frame in _FRAME.findall(log) if not any(p in frame for p in _NOT_ITS_OWN)]
    last = frames[:1] if "most recent call first" in log else frames[-1:]
    lines = "\n".join([_FRAME.sub("", log), *last]).splitlines()
    return [line.strip() for line in lines if not _NOISE.fullmatch(line)]


def _tensor(excerpt: Excerpt) -> str:
    widths = accumulate(len(value.text) + 2 for value in excerpt.values)
    values = [v.text for v, width in zip(excerpt.values, widths, strict=True) if width <= _WIDTH]
    values += ["..."] * (len(values) < prod(excerpt.shape))
    strides = f" with strides {list(excerpt.strides)}" if excerpt.strides is not None else ""
    return f"{excerpt.name}{list(excerpt.shape)}{strides} = {', '.join(values) or 'empty'}"


def _coverage(result: Result) -> Iterator[str]:
    sizes = summary.sizes_text(result)
    status = result.status if result.cases else "not checked"
    ran = f", {counted(result.cases, 'case')} in {result.seconds:.0f} s" * (result.cases > 0)
    yield f"{result.dtype}: {status}{ran}{sizes and '; sizes '}{sizes}"
    for reason in dict.fromkeys(filter(None, [result.reason, *result.missing_evidence])):
        yield f"  {summary.clipped(reason, 2 * _LONGEST)}"
    if result.unsampled_elements:
        left_out = counted(result.unsampled_elements, "element")
        yield f"  the largest cases were judged on a sample, which left out {left_out}"
    if result.skipped_cases and not is_only_hurried(result):
        yield f"  the budget left out {counted(result.skipped_cases, 'case')}"
    if result.invalid_cases:
        yield f"  the reference raises in {counted(result.invalid_cases, 'further case')}"
    if result.sensitivity is not None and result.sensitivity < 1:
        error = f"a relative error of {result.sensitivity:g}" if result.sensitivity else "any error"
        yield f"  sensitivity: {error} over an output would fail"
    elif result.sensitivity is not None and result.status is not Status.FAILED:
        yield "  the reference leaves the bounds too wide to reject an output of zeros"
