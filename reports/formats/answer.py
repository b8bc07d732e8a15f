"""What `opcert check` prints: the verdict on one kernel, its faults, and what was covered.

It is meant to fit on one screen. A *cause* is a failure together with those that look the same in
other dtypes. A *caveat* is a line about something that loosened or shortened the run.
"""

import re
from collections.abc import Iterator
from itertools import accumulate
from math import prod
from pathlib import PurePath

from opcert.reports.formats.folder import page_line
from opcert.reports.records import Excerpt, Failure, Mismatch, Report, Result, Status, Verdict
from opcert.reports.text import summary
from opcert.reports.text.causes import Cause, causes
from opcert.reports.text.changes import baseline_lines
from opcert.reports.text.failure import (
    cases_text,
    headline,
    no_example_text,
    replay_command,
    short_headline,
)
from opcert.reports.text.measurements import sizes_text, skipped_text
from opcert.reports.text.numbers import assignments, counted
from opcert.reports.text.outlook import outlook
from opcert.reports.verdicts import Exit, exit_status, gives_budget_as_reason, is_cut_by_budget
from opcert.specs.allowances import Allowance
from opcert.specs.errors import printable

#: This many faults are shown with their examples. The others get one line each.
_FAULTS_IN_FULL = 3
# The most that one fault shows, so that the answer fits on a screen.
_MOST_INPUTS = 4
_MOST_FACTS = 2
_MOST_LOG_LINES = 3
# In characters: the values of one input, a line about a fault, and a caveat or a reason.
_LONGEST_VALUES = 72
_LONGEST_LINE = 200
_LONGEST_NOTE = 400

#: One frame of a Python traceback, with its source lines.
_FRAME = re.compile(r'^  File ".*(?:\n    .*)*', re.MULTILINE)
#: The lines of a traceback that say nothing about the kernel.
_NOISE = re.compile(r"[ ~^]*|Fatal Python error: .*|Timeout \(.*|.*\(most recent call \w+\):")
_OPCERT = PurePath(__file__).parents[2]
#: A traceback frame whose path contains one of these is in opcert or a library, not in the kernel.
_NOT_THE_KERNEL = (
    f"{_OPCERT}/conformance/pairs/",
    f"{_OPCERT}/backends/",
    "-packages/torch/",
    "-packages/triton/",
    "-packages/numpy/",
    "/ctypes/",
)


def render(report: Report, has_page: bool, write_error: str | None = None) -> str:
    """The whole text.

    With `has_page` it ends with the path of report.html. `write_error`, if it is given, says why
    the report could not be written.
    """
    first_line = _first_line(report)
    lines = [first_line, *_fault_lines(report), ""]
    for result in report.results:
        lines += _coverage(result)
    for caveat in summary.caveats(report, with_gaps=False):
        if caveat.removeprefix("not a full run: ") not in first_line:
            lines.append(f"- {summary.clipped(caveat, _LONGEST_NOTE)}")
    lines += baseline_lines(report)
    if has_page or write_error:
        lines.append(page_line(report, write_error))
    return "\n".join(printable(line, keep="\n") for line in lines)


def _first_line(report: Report) -> str:
    """The verdict with its profile and device, then what fails or what was never varied."""
    (backend,) = report.backends
    conditions = summary.rule_text(report, backend.name)
    shortcuts = {name for result in report.results for name in result.shortcuts}
    if Allowance.FLUSHED_SUBNORMALS in shortcuts:
        conditions += "; its compiled code flushes subnormals"
    mode = "Triton's interpreter" if any(result.interpreted for result in report.results) else None
    if device := ", ".join(filter(None, [backend.description.get("device"), mode])):
        conditions += f"; {device}"
    line = f"{backend.name}: {_verdict(report)} ({conditions})"
    if failures := [failure for result in report.results for failure in result.failures]:
        line += f": {outlook(failures)}"
        is_excused = any(Allowance.TF32 in fact for one in failures for fact in _excuses(one))
        if Allowance.TF32 in shortcuts and is_excused:
            line += '; tl.dot uses TF32: give it input_precision="ieee", or give --allow tf32'
        return line
    if unvaried := dict.fromkeys(name for result in report.results for name in result.unvaried):
        return f"{line}; never varied: {summary.clipped(', '.join(unvaried), _LONGEST_LINE)}"
    return line


def _verdict(report: Report) -> str:
    """The verdict in words, such as "conformant against softmax".

    "Incomplete" is spelled out, to tell a quick pass from a check that showed nothing.
    """
    (verdict,) = report.verdicts.values()
    against = f"against {report.results[0].op}"
    if verdict is not Verdict.INCOMPLETE:
        return f"{verdict.replace('_', ' ')} {against}"
    if exit_status(report) is not Exit.OK:
        return f"no verdict {against}, since too little was checked"
    if report.run.shortfalls:
        gap = summary.clipped(report.run.shortfalls[-1], _LONGEST_LINE)
    elif any(map(is_cut_by_budget, report.results)):
        gap = "the budget left out cases"
    else:
        gap = "this was not a full check"
    return f"no fault found {against}, but {gap}"


def _fault_lines(report: Report) -> Iterator[str]:
    """The numbered list of faults, the worst first."""
    for number, cause in enumerate(causes(report), 1):
        if number <= _FAULTS_IN_FULL + 1:  # no blank lines between the one-line faults
            yield ""
        yield f"{number}. {_title(cause, report)}"
        if number <= _FAULTS_IN_FULL:
            yield from (f"   {line}" for line in _details(cause.failure, report.run.out))


def _title(cause: Cause, report: Report) -> str:
    failure = cause.failure
    if len(failure.cases) > 1:
        cases = cases_text(failure)
    else:
        cases = f"in {counted(sum(failure.cases.values()), 'case')}"
    title = f"{short_headline(failure)}; {cases}"
    if len(report.results) == 1:
        return title
    dtypes = dict.fromkeys(result.dtype for result in cause.results)
    return f"{', '.join(dtypes)}: {title}"


def _details(failure: Failure, folder: str) -> Iterator[str]:
    """The lines under a fault's title: its inputs, what went wrong, and how to replay it."""
    yield from map(_tensor, failure.inputs[:_MOST_INPUTS])
    if names := [excerpt.name for excerpt in failure.inputs[_MOST_INPUTS:]]:
        yield summary.clipped(f"and {', '.join(names)}", _LONGEST_LINE)
    if failure.attrs:
        yield assignments(failure.attrs)
    for configuration in failure.configurations[:_MOST_INPUTS]:
        yield summary.clipped(f"autotuned {configuration}", _LONGEST_LINE)
    if failure.mismatch:
        yield _wrong_element(failure.mismatch)
    elif failure.message not in headline(failure):
        yield summary.clipped(failure.message.partition("\n")[0], _LONGEST_LINE)
    for line in _kernel_lines(failure.log)[-_MOST_LOG_LINES:]:
        yield summary.clipped(f"| {line}", _LONGEST_LINE)
    yield from _facts(failure)
    yield replay_command(failure, folder) or no_example_text(failure)


def _wrong_element(mismatch: Mismatch) -> str:
    accepted = " or ".join(
        low.text if low.text == high.text else f"{low.text} to {high.text}"
        for low, high in mismatch.accepted
    )
    index = list(mismatch.index) if mismatch.index else ""
    return f"{mismatch.name or 'output'}{index} is {mismatch.got.text}, but should be {accepted}"


def _excuses(failure: Failure) -> list[str]:
    return [fact for fact in failure.facts if "--allow " in fact]


def _facts(failure: Failure) -> Iterator[str]:
    """The first few facts, and then whether an allowance would excuse the failure."""
    excuses = _excuses(failure)
    yield from [fact for fact in failure.facts if fact not in excuses][:_MOST_FACTS]
    for excuse in excuses:
        # The rest of the sentence offers a declaration, which only a backend's class can make.
        yield excuse.partition(", or if ")[0]
    if failure.mismatch and not excuses:
        yield "no allowance would excuse it"


def _kernel_lines(log: str) -> list[str]:
    """The useful lines of a log: what the kernel printed, and the innermost frame of its code."""
    frames = [
        frame for frame in _FRAME.findall(log) if not any(path in frame for path in _NOT_THE_KERNEL)
    ]
    innermost = frames[:1] if "most recent call first" in log else frames[-1:]
    lines = "\n".join([_FRAME.sub("", log), *innermost]).splitlines()
    return [line.strip() for line in lines if not _NOISE.fullmatch(line)]


def _tensor(excerpt: Excerpt) -> str:
    """An input on one line, such as "x[2, 3] = 1.0, 2.0, ..."."""
    texts = [value.text for value in excerpt.values]
    # As many values as fit on the line.
    ends = accumulate(len(f"{text}, ") for text in texts)
    values = [text for text, end in zip(texts, ends, strict=True) if end <= _LONGEST_VALUES]
    if len(values) < prod(excerpt.shape):
        values.append("...")
    strides = f" with strides {list(excerpt.strides)}" if excerpt.strides is not None else ""
    return f"{excerpt.name}{list(excerpt.shape)}{strides} = {', '.join(values) or 'empty'}"


def _coverage(result: Result) -> Iterator[str]:
    """What ran in one dtype, what did not, and how small an error would have been seen."""
    ran = "not checked"
    if result.cases:
        ran = f"{result.status}, {counted(result.cases, 'case')} in {result.seconds:.0f} s"
    if result.sizes:
        ran += f"; sizes {sizes_text(result)}"
    yield f"{result.dtype}: {ran}"
    for reason in (*result.reasons, *result.remarks):
        yield f"  {summary.clipped(reason, _LONGEST_NOTE)}"
    if result.unsampled_elements:
        left_out = counted(result.unsampled_elements, "element")
        yield f"  the largest cases were judged on a sample, which left out {left_out}"
    if result.skipped_cases and not gives_budget_as_reason(result):
        yield f"  {skipped_text(result.skipped_cases)}"
    if result.invalid_cases:
        yield f"  the reference raises in {counted(result.invalid_cases, 'further case')}"
    if result.sensitivity is not None and result.sensitivity < 1:
        error = f"a relative error of {result.sensitivity:g}" if result.sensitivity else "any error"
        yield f"  sensitivity: {error} over an output would fail"
    elif result.sensitivity is not None and result.status is not Status.FAILED:
        yield "  the reference leaves the bounds too wide to reject an output of zeros"
