"""A failure in words, as the terminal, pytest and JUnit show it."""

from collections import Counter
from collections.abc import Sequence
from math import prod
from pathlib import PurePath
from textwrap import indent

from opcert.reports.files import path_argument, shell_command
from opcert.reports.records import (
    Excerpt,
    Failure,
    FailureKind,
    Mismatch,
    Result,
    Severity,
    Worst,
)
from opcert.reports.text.causes import Cause
from opcert.reports.text.numbers import counted
from opcert.reports.text.summary import clipped, dtype_order, title
from opcert.specs.errors import printable

SEVERITIES = {
    Severity.GROSS: "gross",
    Severity.SPECIAL_VALUES: "special values",
    Severity.SMALL: "small",
}
_FEW_ULPS = 100
#: Wrong values and their like have symptoms that say more than their message does.
_BY_SYMPTOM = FailureKind.VALUE, FailureKind.NONDETERMINISTIC


def headline(failure: Failure) -> str:
    """One line that tells a failure from the others of its test."""
    by_symptom = failure.kind in _BY_SYMPTOM or not failure.message
    # The first line of an exception is often the same for every cause.
    what = failure.symptoms[0] if by_symptom else " ".join(failure.message.split())
    needs = f", which needs {needs_text(failure)}" if failure.needs else ""
    return f"{failure.kind} ({SEVERITIES[failure.severity]}): {what}{needs}"


def cause_line(cause: Cause) -> str:
    results = [cause.result, *(result for result, _ in cause.others)]
    dtypes = ", ".join(sorted({result.dtype for result in results}, key=dtype_order))
    what = clipped(headline(cause.failure), 200)
    return f"{cause.result.backend}: {cause.result.op} {dtypes}: {what}"


def severities_text(causes: Sequence[Cause]) -> str:
    """Such as "3 failures (1 gross, 2 special values)"."""
    counts = Counter(cause.failure.severity for cause in causes)
    told = ", ".join(f"{counts[key]:,} {words}" for key, words in SEVERITIES.items() if counts[key])
    return f"{counted(len(causes), 'failure')} ({told})"


def needs_text(failure: Failure) -> str:
    return " and ".join(failure.needs)


def cases_text(failure: Failure) -> str:
    """Such as "gross in 27 cases, small in 167"."""
    counts = [(SEVERITIES[one], failure.cases[one]) for one in Severity if failure.cases.get(one)]
    if not counts:
        return SEVERITIES[failure.severity]
    (worst, count), *milder = counts
    return ", ".join(
        [f"{worst} in {counted(count, 'case')}", *(f"{w} in {n:,}" for w, n in milder)]
    )


def extent_text(failure: Failure) -> str:
    """How bad a failure is, and how much it touched."""
    elements = counted(failure.wrong_elements, "wrong element") if failure.wrong_elements else ""
    return "; ".join(filter(None, [cases_text(failure), elements]))


def worst_text(worst: Worst) -> str:
    mismatch = worst.mismatch
    right = mismatch.exact or mismatch.accepted[0][0].text
    return f"{mismatch.got.text} for {right}, {place_text(worst)}"


def place_text(worst: Worst) -> str:
    shapes = " and ".join(str(list(shape)) for shape in worst.input_shapes[:3])
    given = {name: number.text for name, number in worst.mismatch.inputs.items()} | worst.attrs
    values = ", ".join(f"{name}={text}" for name, text in given.items())
    return f"at {list(worst.mismatch.index)}, from shape {shapes}{values and ', with '}{values}"


def no_example_text(failure: Failure) -> str:
    if not failure.inputs:
        return "No call went wrong, so there is no example. Repeat the run to see it again."
    return "The example is too large to store."


def remarks(result: Result) -> list[str]:
    """What holds for the whole of a failed test."""
    lines = []
    if result.meets:
        lines.append(f"the whole test would pass under --profile {result.meets}")
    if result.unexamined_cases:
        count = result.unexamined_cases
        lines.append(f"{count:,} more cases fail, past the limit on the failures of one test")
    if result.failures and result.reason and not result.declined_cases:
        lines.append(result.reason)
    return lines


def replay_command(failure: Failure, folder: str) -> str | None:
    """`folder` is where the report lies."""
    if failure.example is None:
        return None
    path = path_argument(PurePath(folder, failure.example))
    # No command can name a kernel that a test gave to `check_kernel`.
    verb = "replay" if failure.replay_arguments else "show"
    return shell_command(["opcert", verb, path, *failure.replay_arguments])


def input_label(name: str) -> str:
    """Specs give inputs names such as `result` and `y`, which alone would mislead."""
    return name if name.startswith("input") else f"input {name}"


def accepted_text(mismatch: Mismatch) -> str:
    return " or ".join(
        f"{lo.text} ({lo.bits})" if lo.text == hi.text else f"{lo.text} to {hi.text}"
        for lo, hi in mismatch.accepted
    )


def error_text(mismatch: Mismatch) -> str:
    """In ULP only while the error is less than the result. Beyond that, ULP say nothing."""
    got, exact = float(mismatch.got.text), float(mismatch.exact or "nan")
    if mismatch.ulps is None:
        return f"the exact result is {mismatch.exact}"
    small = abs(got - exact) <= abs(exact) or mismatch.ulps <= _FEW_ULPS
    size = f"{mismatch.ulps:.4g} ULP" if small else f"{abs(got - exact):.4g}"
    return f"{size} from the exact result, {mismatch.exact}"


def result_text(result: Result, folder: str) -> str:
    """Every failure of a result, each with its replay command."""
    return "\n\n".join(cause_text(Cause(result, failure), folder) for failure in result.failures)


def cause_text(cause: Cause, folder: str) -> str:
    result, failure = cause.result, cause.failure
    rows = [("test", remark) for remark in remarks(result) if failure is result.failures[0]]
    if cause.others:
        rows.append(("also in", cause.others_text))
    command = replay_command(failure, folder) or no_example_text(failure)
    body = indent(failure_text(failure, rows), "  ")
    return f"{printable(title(result))}\n{body}\n  {command}"


def failure_text(failure: Failure, more: Sequence[tuple[str, str]] = ()) -> str:
    """`more` has further rows, each a label and a text."""
    rows = [("severity", extent_text(failure))] if failure.cases else []
    rows += [(input_label(excerpt.name), _tensor_text(excerpt)) for excerpt in failure.inputs]
    if failure.attrs:
        rows.append(("attributes", ", ".join(f"{k}={v}" for k, v in failure.attrs.items())))
    if mismatch := failure.mismatch:
        output = f" of output {mismatch.output}" if mismatch.output else ""
        output += f" ({mismatch.name})" * (mismatch.name not in ("", f"output {mismatch.output}"))
        rows.append(("index", f"{list(mismatch.index)}{output}"))
        if failure.input_elements > 1:
            rows += [
                (f"{input_label(k)} there", f"{v.text} ({v.bits})")
                for k, v in mismatch.inputs.items()
            ]
        rows.append(("got", f"{mismatch.got.text} ({mismatch.got.bits})"))
        rows.append(("accepted", accepted_text(mismatch)))
        if mismatch.exact is not None:
            rows.append(("error", error_text(mismatch)))
    if failure.worst:
        rows.append(("worst", worst_text(failure.worst)))
    if failure.earlier_calls:
        rows.append(("needs", f"{failure.earlier_calls} earlier call(s), kept in the example"))
    if failure.intermittent:
        rows.append(("intermittent", "a replay repeats the call many times"))
    rows += [("fact", fact) for fact in failure.facts]
    rows += more
    width = max((len(label) for label, _ in rows), default=0)
    lines = [printable(f"{failure.kind}: {failure.message}", keep="\n")]
    lines += [printable(f"  {label:<{width}}  {text}") for label, text in rows]
    lines += [printable(f"  | {line}", keep="\t") for line in failure.log.splitlines()]
    return "\n".join(lines)


def _tensor_text(excerpt: Excerpt) -> str:
    values = [value.text for value in excerpt.values]
    if len(values) < prod(excerpt.shape):
        values.append("...")
    layout = ""
    if excerpt.strides is not None:
        layout = f" strides {list(excerpt.strides)} offset {excerpt.offset}"
    shown = f"[{', '.join(values)}]" if excerpt.shape else ", ".join(values)
    return f"{excerpt.dtype}{list(excerpt.shape)}{layout} = {shown}"
