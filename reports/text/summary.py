"""What every format says in the same words: the matrix, the verdicts and the caveats."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from opcert.reports.records import ALLOWANCES, WIDENING, Report, Result, Severity, Status
from opcert.reports.sweep import sweep_lines
from opcert.reports.text.numbers import counted
from opcert.reports.verdicts import STATUS_ORDER, Exit, exit_status, is_hurried, is_only_hurried
from opcert.specs.dtypes import DTYPES

Matrix = dict[str, dict[str, list[Result]]]

_LONGEST_LINE = 400
_SHORT = {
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
    for result in report.results:
        if result.backend == backend:
            cells[result.op][result.dtype].append(result)
    return {op: dict(cells[op]) for op in sorted(cells)}


def has_run(cells: Mapping[str, Sequence[Result]]) -> bool:
    """Whether a row of a matrix is worth showing. The others are counted in the caveats."""
    untested = Status.UNSUPPORTED, Status.NO_REFERENCE
    return any(result.status not in untested for cell in cells.values() for result in cell)


def dtype_order(name: str) -> tuple[int, str]:
    return (list(DTYPES).index(name) if name in DTYPES else len(DTYPES)), name


def short_dtype(name: str) -> str:
    return _SHORT.get(name) or name.replace("float", "f").replace("uint", "u").replace("int", "i")


def clipped(text: str, longest: int) -> str:
    return text if len(text) <= longest else f"{text[: longest - 3]}..."


def title(result: Result) -> str:
    chip = f"{result.chip}, " if result.chip else ""
    device = f" on {copy}" if (copy := result.id.partition("@")[2]) else ""
    return f"{result.backend}{device}: {result.op} {dtypes_text(result)} ({chip}{result.entry})"


def dtypes_text(result: Result) -> str:
    """The main dtype, and then the others with their tensors, as in "float16 with int64 axes"."""
    others = [f"{dtype} {name}".strip() for name, dtype in result.other_dtypes.items()]
    others = others or [dtype for dtype in result.dtypes if dtype != result.dtype]
    return result.dtype + " with " * bool(others) + " and ".join(others)


def worst(results: Sequence[Result]) -> Status:
    return max((result.status for result in results), key=STATUS_ORDER.index)


def rule_text(report: Report, backend: str) -> str:
    allowed = [
        one.declarations.get(ALLOWANCES, "") for one in report.backends if one.name == backend
    ]
    overrides = " with overrides" * bool(report.terms.overrides)
    return f"{report.terms.profile} profile{overrides}{allowing_text(allowed)}"


def allowing_text(allowances: Sequence[str]) -> str:
    """To follow the name of a rule."""
    return f", allowing {', '.join(allowances)}" if any(allowances) else ""


def counts_text(counts: Counter[Status]) -> str:
    return ", ".join(f"{counts[status]} {status}" for status in STATUS_ORDER if counts[status])


def verdict_text(report: Report, backend: str) -> str:
    """A verdict is never shown without its profile and allowances."""
    tally = counts_text(Counter(r.status for r in report.results if r.backend == backend))
    return f"{report.verdicts[backend]} ({rule_text(report, backend)}): {tally or 'nothing ran'}"


def declined_text(report: Report) -> str | None:
    """How much the backends declined, in one line. Such a run may exit 0."""
    told = []
    for backend in report.backends:
        own = [result for result in report.results if result.backend == backend.name]
        declined = [result for result in own if result.status is Status.UNSUPPORTED]
        in_part = sum(r.declined_cases > 0 and r.status is not Status.UNSUPPORTED for r in own)
        parts = []
        if declined:
            # An entry for any dtype of a width has further tests, for those that it does not name.
            some, every = (sum(not r.by_width for r in results) for results in (declined, own))
            entries = f"{some:,} of {every:,} {'entry' if every == 1 else 'entries'}"
            tests = f" ({len(declined):,} of {counted(len(own), 'test')})"
            parts.append(entries if every == len(own) else entries + tests)
        if in_part:
            parts.append(f"some cases of {counted(in_part, 'test')}")
        if parts:
            told.append(f"{backend.name} declined {', and '.join(parts)}")
    return f"Not tested: {'; '.join(told)}." if told else None


def alarm(report: Report) -> str | None:
    """What is wrong with the run as a whole, whatever its results say."""
    if not report.run.finished:
        return "The run did not finish."
    has_begun = report.terms.reference or any(result.missing_evidence for result in report.results)
    checked = "Too little" if has_begun else "Nothing"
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
    lines += [] if report.terms.reference else _shares_covered(report)
    lines += _gaps(report) + _unvaried(report) if with_gaps else []
    for backend in report.backends:
        narrowing = {k: v for k, v in backend.declarations.items() if k not in WIDENING}
        if allowed := narrowing.pop(ALLOWANCES, None):
            lines.append(f"{backend.name} is allowed {allowed}")
        lines += [f"{backend.name} declares {key} = {value}" for key, value in narrowing.items()]
    if report.terms.fail_on is not Severity.SMALL:
        lines.append(f"--fail-on {report.terms.fail_on}: milder failures do not fail the command")
    lines += [f"override: {override}" for override in report.terms.overrides]
    uses = Counter[str]()
    for result in report.results:
        uses.update({waived.waiver: waived.cases for waived in result.waived})
    for waiver in report.terms.waivers:
        if waiver.id in uses:
            lines.append(f"waived: {waiver.scope}: {waiver.reason} ({waiver.id})")
        elif waiver.id in report.stale_waivers:
            lines.append(f"stale waiver, unused in this run: {waiver.id}: {waiver.scope}")
    if excused := sum(result.excused_elements for result in report.results):
        lines.append(
            f"{excused:,} elements break the {report.terms.profile} rule only through rounding "
            "that float32 cannot avoid, and were accepted"
        )
    return lines + list(report.run.notes)


def sizes_text(result: Result) -> str:
    """Such as "batch 1 to 4,096, n 8"."""
    ends = {name: dict.fromkeys(f"{n:,}" for n in pair) for name, pair in result.sizes.items()}
    return ", ".join(
        f"{name.replace('...', 'batch')} {' to '.join(own)}" for name, own in ends.items()
    )


def extent(result: Result) -> str:
    parts = [counted(result.cases, "case"), sizes_text(result)]
    if result.skipped_cases:
        parts.append(f"the budget left out {counted(result.skipped_cases, 'case')}")
    return f"{result.backend} {result.dtype}: {'; '.join(filter(None, parts))}"


def extents(report: Report) -> list[str]:
    """What ran in each test against a reference function, whose sizes no spec file gives."""
    return list(map(extent, report.results)) if report.terms.reference else []


def measurements(report: Report) -> list[str]:
    """What sweeps and --against found."""
    swept = [f"{r.backend}: {line}" for r in report.results if r.sweep for line in sweep_lines(r)]
    return swept + _comparisons(report)


def _comparisons(report: Report) -> list[str]:
    lines = []
    for backend in report.backends:
        own = [(r, r.against) for r in report.results if r.against and r.backend == backend.name]
        if not own:
            continue
        other = own[0][1].backend
        lines.append(
            f"{backend.name} against {other}: {sum(a.compared for _, a in own):,} cases compared, "
            f"{sum(a.identical for _, a in own):,} identical, "
            f"{sum(a.both_right for _, a in own):,} different with both accepted"
        )
        for result, against in own:
            sides = {
                f"only {backend.name}": against.only_this_right,
                f"only {other} ": against.only_other_right,
                "neither": against.neither_right,
            }
            if told := [f"{name.strip()} is right in {n} cases" for name, n in sides.items() if n]:
                lines.append(
                    f"{result.op} {dtypes_text(result)}: "
                    f"{' and '.join(told)}; the first: {against.first_difference}"
                )
    return lines


def _unvaried(report: Report) -> list[str]:
    """One line, since a large library has many such attributes."""
    names = defaultdict[str, dict[str, None]](dict)
    for result in report.results:
        if result.unvaried and result.cases:
            names[result.op] |= dict.fromkeys(result.unvaried)
    told = "; ".join(f"{op} {', '.join(own)}" for op, own in names.items())
    return [f"never varied: {clipped(told, _LONGEST_LINE)}"] if told else []


def _shares_covered(report: Report) -> list[str]:
    """For each backend that the time budget hurried, how much was tested."""
    lines = []
    for backend in report.backends:
        own = [r for r in report.results if r.backend == backend.name]
        if not any(map(is_hurried, own)):
            continue
        begun = [r for r in own if r.cases or r.skipped_cases]
        ran = sum(r.cases - r.stored_cases for r in begun)
        planned = ran + sum(r.skipped_cases for r in begun)
        told = []
        if begun:
            told.append(f"{ran:,} of the {planned:,} cases of {counted(len(begun), 'test')}")
        # The cases of a test that was not begun were never made, so their number is not known.
        if unbegun := sum(is_hurried(r) and not (r.cases or r.skipped_cases) for r in own):
            told.append(f"no case of {counted(unbegun, 'other test' if begun else 'test')}")
        lines.append(f"{backend.name}: the time budget allowed {', and '.join(told)}")
    return lines


def _gaps(report: Report) -> list[str]:
    """One line for each reason why something went untested, or for each operator's refusals."""
    said = {backend.error for backend in report.backends}
    reasons = defaultdict(list)
    for result in report.results:
        if is_only_hurried(result) and not report.terms.reference:  # `_shares_covered` has it
            continue
        if result.reason and result.reason not in said and result.status is not Status.FAILED:
            reasons[result.backend, result.status, result.reason].append(result)
    groups = defaultdict[object, list[Result]](list)
    for (backend, status, reason), results in reasons.items():
        # A framework's refusal has other words for each dtype and each of its inner kernels.
        refused = all(r.declined_cases and r.op == results[0].op for r in results)
        groups[backend, status, results[0].op if refused else reason] += results
    return [_gap(results) for results in groups.values()]


def _gap(results: Sequence[Result]) -> str:
    first, ops = results[0], list(dict.fromkeys(result.op for result in results))
    names = ops if len(ops) > 1 else sorted({result.dtype for result in results}, key=dtype_order)
    what = f"{first.op} " * (len(ops) == 1) + ", ".join(names[:4]) + ", ..." * (len(names) > 4)
    count = f"{len(results)} tests of " * (len(results) > 1)
    more = " (and other reasons)" * any(r.reason != first.reason for r in results)
    some = "some cases were declined: " * (
        first.status is Status.PARTIAL and first.declined_cases > 0
    )
    return f"{first.backend}: {count}{what}: {first.status}: {some}{first.reason}{more}"
