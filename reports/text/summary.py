"""What every format says in the same words: the matrix, the verdicts and the caveats.

The *matrix* has a backend's results by operator and dtype. A *caveat* is a line about something
that loosened or shortened the run. A *gap* is a test that was left wholly or partly untested.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

from opcert.reports.records import ALLOWANCES, WIDENING, Report, Result, Severity, Status
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import (
    STATUS_ORDER,
    Exit,
    exit_status,
    gives_budget_as_reason,
    is_cut_by_budget,
)
from opcert.specs.dtypes import DTYPES

Matrix = dict[str, dict[str, list[Result]]]

_LONGEST_LINE = 400
_NAMES_IN_A_GAP = 4
_SHORT_DTYPES = {
    "bfloat16": "bf16",
    "double": "f64",
    "float8_e4m3fn": "e4m3",
    "float8_e5m2": "e5m2",
    "complex32": "c32",
    "complex64": "c64",
    "complex128": "c128",
}


def matrix(report: Report, backend: str) -> Matrix:
    """A backend's results by operator, then by main dtype."""
    cells: Matrix = defaultdict(lambda: defaultdict(list))
    for result in report.results_of(backend):
        cells[result.op][result.dtype].append(result)
    return {op: dict(cells[op]) for op in sorted(cells)}


def has_run(cells: Mapping[str, Sequence[Result]]) -> bool:
    """Whether a row of a matrix has any test that was attempted. Other rows are not shown."""
    untested = Status.UNSUPPORTED, Status.NO_REFERENCE
    return any(result.status not in untested for cell in cells.values() for result in cell)


def dtype_order(name: str) -> tuple[int, str]:
    """A sort key: the dtypes that opcert knows in their usual order, and then any others."""
    place = list(DTYPES).index(name) if name in DTYPES else len(DTYPES)
    return place, name


def sorted_dtypes(results: Iterable[Result]) -> list[str]:
    """The main dtypes of these results, each once."""
    return sorted({result.dtype for result in results}, key=dtype_order)


def short_dtype(name: str) -> str:
    """A column heading, such as "f16" for float16 and "u8" for uint8."""
    if name in _SHORT_DTYPES:
        return _SHORT_DTYPES[name]
    return name.replace("float", "f").replace("uint", "u").replace("int", "i")


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def title(result: Result) -> str:
    """A test's name for people, such as "npu: Exp float16 (CHIP, ENTRY)"."""
    chip = f"{result.chip}, " if result.chip else ""
    device = f" on {result.device_in_id}" if result.device_in_id else ""
    return f"{result.backend}{device}: {result.op} {dtypes_text(result)} ({chip}{result.entry})"


def dtypes_text(result: Result) -> str:
    """The main dtype, and then the others with their tensors, as in "float16 with int64 axes"."""
    named = [f"{dtype} {name}".strip() for name, dtype in result.other_dtypes.items()]
    others = named or result.secondary_dtypes  # a baseline has no names of tensors
    return f"{result.dtype} with {' and '.join(others)}" if others else result.dtype


def worst(results: Sequence[Result]) -> Status:
    return max((result.status for result in results), key=STATUS_ORDER.index)


def rule_text(report: Report, backend: str) -> str:
    """What a backend was judged by, such as "standard profile, allowing tf32"."""
    allowed = [b.declarations.get(ALLOWANCES, "") for b in report.backends if b.name == backend]
    overrides = " with overrides" if report.terms.overrides else ""
    return f"{report.terms.profile} profile{overrides}{allowing_text(allowed)}"


def allowing_text(allowances: Sequence[str]) -> str:
    """The words that follow the name of a profile, if there are any allowances."""
    return f", allowing {', '.join(allowances)}" if any(allowances) else ""


def counts_text(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in STATUS_ORDER if counts[status])


def verdict_text(report: Report, backend: str) -> str:
    """Such as "conformant (standard profile): 12 passed". A verdict always comes with its rule."""
    tally = counts_text(Counter(result.status for result in report.results_of(backend)))
    return f"{report.verdicts[backend]} ({rule_text(report, backend)}): {tally or 'nothing ran'}"


def declined_text(report: Report) -> str | None:
    """One line on how much the backends declined, or None. Such a run may still exit 0."""
    parts = []
    for backend in report.backends:
        if declined := _what_was_declined(report.results_of(backend.name)):
            parts.append(f"{backend.name} declined {declined}")
    return f"Not tested: {'; '.join(parts)}." if parts else None


def _what_was_declined(results: Sequence[Result]) -> str:
    """Such as "2 of 9 entries, and some cases of 1 test". Empty if nothing was declined."""
    wholly = [result for result in results if result.status is Status.UNSUPPORTED]
    partly = [r for r in results if r.declined_cases and r.status is not Status.UNSUPPORTED]
    parts = []
    if wholly:
        entries = _count_entries(results)
        text = f"{_count_entries(wholly):,} of {entries:,} {'entry' if entries == 1 else 'entries'}"
        if entries != len(results):
            text += f" ({len(wholly):,} of {counted(len(results), 'test')})"
        parts.append(text)
    if partly:
        parts.append(f"some cases of {counted(len(partly), 'test')}")
    return ", and ".join(parts)


def _count_entries(results: Sequence[Result]) -> int:
    """How many spec entries these results stand for.

    An entry that takes any dtype of a width has extra tests (`by_width`), which are not counted.
    """
    return sum(not result.by_width for result in results)


def alarm(report: Report) -> str | None:
    """A sentence on what is wrong with the run as a whole, or None if nothing is."""
    if not report.run.finished:
        return "The run did not finish."
    lacks_evidence = any(result.missing_evidence for result in report.results)
    checked = "Too little" if report.terms.reference or lacks_evidence else "Nothing"
    causes = {
        Exit.USAGE: "A backend could not be started.",
        Exit.NOTHING_CHECKED: f"{checked} was checked.",
    }
    return causes.get(exit_status(report))


def caveats(report: Report, with_gaps: bool = True) -> list[str]:
    """Everything that loosened or shortened the run, and all that was not tested."""
    lines = [f"backend {b.name} {b.error}" for b in report.backends if b.error]
    lines += [f"not a full run: {reason}" for reason in report.run.shortfalls]
    if not report.run.finished:
        lines.append("the run did not finish")
    if not report.terms.reference:
        lines += _budget_lines(report)
    if with_gaps:
        lines += _gaps(report) + _unvaried(report)
    for backend in report.backends:
        # The declared capabilities that remove cases or accept more results.
        narrowing = {k: v for k, v in backend.declarations.items() if k not in WIDENING}
        if allowed := narrowing.pop(ALLOWANCES, None):
            lines.append(f"{backend.name} is allowed {allowed}")
        lines += [f"{backend.name} declares {key} = {value}" for key, value in narrowing.items()]
    if report.terms.fail_on is not Severity.SMALL:
        lines.append(f"--fail-on {report.terms.fail_on}: milder failures do not fail the command")
    lines += [f"override: {override}" for override in report.terms.overrides]
    lines += _waiver_lines(report)
    if excused := sum(result.excused_elements for result in report.results):
        lines.append(
            f"{excused:,} elements break the {report.terms.profile} rule only through rounding "
            "that float32 cannot avoid, and were accepted"
        )
    return lines + list(report.run.notes)


def _waiver_lines(report: Report) -> list[str]:
    lines = []
    used = report.used_waivers
    for waiver in report.terms.waivers:
        if waiver.id in used:
            lines.append(f"waived: {waiver.scope}: {waiver.reason} ({waiver.id})")
        elif waiver.id in report.stale_waivers:
            lines.append(f"stale waiver, unused in this run: {waiver.id}: {waiver.scope}")
    return lines


def _unvaried(report: Report) -> list[str]:
    """At most one line, which lists by operator the attributes that had one value in every case."""
    by_op = defaultdict[str, list[str]](list)
    for result in report.results:
        if result.unvaried and result.cases:
            by_op[result.op] += result.unvaried
    text = "; ".join(f"{op} {', '.join(dict.fromkeys(names))}" for op, names in by_op.items())
    return [f"never varied: {clipped(text, _LONGEST_LINE)}"] if text else []


def _budget_lines(report: Report) -> list[str]:
    """A line for each backend that the time budget cut short, saying how much was tested."""
    lines = []
    for backend in report.backends:
        results = report.results_of(backend.name)
        if not any(map(is_cut_by_budget, results)):
            continue
        begun = [r for r in results if r.cases or r.skipped_cases]
        not_begun = [r for r in results if is_cut_by_budget(r) and not (r.cases or r.skipped_cases)]
        parts = []
        if begun:
            ran = sum(r.cases - r.stored_cases for r in begun)
            planned = ran + sum(r.skipped_cases for r in begun)
            parts.append(f"{ran:,} of the {planned:,} cases of {counted(len(begun), 'test')}")
        if not_begun:  # their cases were never made, so the number of those is not known
            parts.append(f"no case of {counted(len(not_begun), 'other test' if begun else 'test')}")
        lines.append(f"{backend.name}: the time budget allowed {', and '.join(parts)}")
    return lines


def _gaps(report: Report) -> list[str]:
    """One line for each reason why tests were not tested in full.

    Where all the tests with a reason are of one operator and declined cases, they are grouped by
    that operator instead.
    """
    backend_errors = {backend.error for backend in report.backends}
    by_reason = defaultdict(list)
    for result in report.results:
        if gives_budget_as_reason(result) and not report.terms.reference:  # `_budget_lines` has it
            continue
        if result.status is Status.FAILED or result.reason in backend_errors:
            continue
        if result.reason:
            by_reason[result.backend, result.status, result.reason].append(result)
    groups = defaultdict[object, list[Result]](list)
    for (backend, status, reason), results in by_reason.items():
        # A framework words its refusal differently for each dtype, which would give many lines.
        op = results[0].op
        is_refusal_of_op = all(result.declined_cases and result.op == op for result in results)
        groups[backend, status, op if is_refusal_of_op else reason] += results
    return [_gap(results) for results in groups.values()]


def _gap(results: Sequence[Result]) -> str:
    """Such as "npu: 2 tests of Exp float16, float32: unsupported: no kernel"."""
    first = results[0]
    ops = list(dict.fromkeys(result.op for result in results))
    tests = _some_of(ops) if len(ops) > 1 else f"{first.op} {_some_of(sorted_dtypes(results))}"
    if len(results) > 1:
        tests = f"{len(results)} tests of {tests}"
    reason = str(first.reason)
    if first.status is Status.PARTIAL and first.declined_cases:
        reason = f"some cases were declined: {reason}"
    if any(result.reason != first.reason for result in results):
        reason += " (and other reasons)"
    return f"{first.backend}: {tests}: {first.status}: {reason}"


def _some_of(names: list[str]) -> str:
    return ", ".join([*names[:_NAMES_IN_A_GAP], "..."] if len(names) > _NAMES_IN_A_GAP else names)
