"""A failure in words, as the terminal, pytest and JUnit show it.

A failure's *symptom* is a short phrase for what went wrong. Its *needs* are what a case must have
for that to happen, such as a non-contiguous input. Its *mismatch* is one wrong element.

A *cause* is a failure together with those of the operator's other tests that look the same.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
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
from opcert.reports.text.numbers import assignments, counted
from opcert.reports.text.summary import clipped, sorted_dtypes, title
from opcert.specs.errors import printable

SEVERITIES = {
    Severity.GROSS: "gross",
    Severity.SPECIAL_VALUES: "special values",
    Severity.SMALL: "small",
}
#: An error of up to this many ULP is given in ULP, even if it is larger than the result.
_FEW_ULPS = 100
_LONGEST_HEADLINE = 200
_SHAPES_SHOWN = 3
#: For these kinds, a headline shows the symptom, which says more than the message does.
_BY_SYMPTOM = FailureKind.VALUE, FailureKind.NONDETERMINISTIC


def headline(failure: Failure) -> str:
    """One line that tells a failure from the others of its test."""
    by_symptom = failure.kind in _BY_SYMPTOM or not failure.message
    # The whole message, since the first line of an exception is often the same for every cause.
    what = failure.symptoms[0] if by_symptom else " ".join(failure.message.split())
    needs = f", which needs {' and '.join(failure.needs)}" if failure.needs else ""
    return f"{failure.kind} ({SEVERITIES[failure.severity]}): {what}{needs}"


def short_headline(failure: Failure) -> str:
    return clipped(headline(failure), _LONGEST_HEADLINE)


def cause_line(cause: Cause) -> str:
    """One line for a cause: its backend, operator, dtypes and headline."""
    dtypes = ", ".join(sorted_dtypes(cause.results))
    return f"{cause.result.backend}: {cause.result.op} {dtypes}: {short_headline(cause.failure)}"


def severities_text(causes: Sequence[Cause]) -> str:
    """Such as "3 failures (1 gross, 2 special values)"."""
    counts = Counter(cause.failure.severity for cause in causes)
    parts = ", ".join(
        f"{counts[key]:,} {words}" for key, words in SEVERITIES.items() if counts[key]
    )
    return f"{counted(len(causes), 'failure')} ({parts})"


def cases_text(failure: Failure) -> str:
    """Such as "gross in 27 cases, small in 167"."""
    parts: list[str] = []
    for severity, words in SEVERITIES.items():
        if count := failure.cases.get(severity):
            parts.append(
                f"{words} in {count:,}" if parts else f"{words} in {counted(count, 'case')}"
            )
    return ", ".join(parts) or SEVERITIES[failure.severity]


def extent_text(failure: Failure) -> str:
    """Such as "gross in 27 cases; 1,024 wrong elements"."""
    elements = counted(failure.wrong_elements, "wrong element") if failure.wrong_elements else ""
    return "; ".join(filter(None, [cases_text(failure), elements]))


def worst_text(worst: Worst) -> str:
    """Such as "1.5 for 1.25, at [3], from shape [8], with x=0.5"."""
    mismatch = worst.mismatch
    right = mismatch.exact or _lowest_accepted(mismatch)
    return f"{mismatch.got.text} for {right}, {place_text(worst)}"


def _lowest_accepted(mismatch: Mismatch) -> str:
    low, _ = mismatch.accepted[0]
    return low.text


def place_text(worst: Worst) -> str:
    """Where an element is, such as "at [3], from shape [8], with x=0.5"."""
    shapes = " and ".join(str(list(shape)) for shape in worst.input_shapes[:_SHAPES_SHOWN])
    given = {name: number.text for name, number in worst.mismatch.inputs.items()} | worst.attrs
    place = f"at {list(worst.mismatch.index)}, from shape {shapes}"
    return f"{place}, with {assignments(given)}" if given else place


def no_example_text(failure: Failure) -> str:
    """What is shown in place of a replay command, if no example was stored."""
    if not failure.inputs:
        return "No call went wrong, so there is no example. Repeat the run to see it again."
    return "The example is too large to store."


def remarks(result: Result) -> list[str]:
    """Lines about a failed test as a whole, rather than about one of its failures."""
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
    """The shell command that replays a failure, or None if it has no stored example.

    `folder` is the report's folder.
    """
    if failure.example is None:
        return None
    path = path_argument(PurePath(folder, failure.example))
    # A kernel that was passed to `check_kernel` has no name on a command line, so its failure has
    # no replay arguments, and can only be shown.
    verb = "replay" if failure.replay_arguments else "show"
    return shell_command(["opcert", verb, path, *failure.replay_arguments])


def input_label(name: str) -> str:
    """Such as "input y". Specs call some inputs `y` or `result`, which alone would mislead."""
    return name if name.startswith("input") else f"input {name}"


def accepted_text(mismatch: Mismatch) -> str:
    return " or ".join(
        low.with_bits if low.text == high.text else f"{low.text} to {high.text}"
        for low, high in mismatch.accepted
    )


def error_text(mismatch: Mismatch) -> str:
    """How far an element is from the exact result.

    The error is in ULP, unless it is larger than the result itself and over `_FEW_ULPS`. A count of
    ULP would then say little, so the absolute error is given.
    """
    if mismatch.ulps is None:
        return f"the exact result is {mismatch.exact}"
    exact = float(mismatch.exact or "nan")
    error = abs(float(mismatch.got.text) - exact)
    is_in_ulp = error <= abs(exact) or mismatch.ulps <= _FEW_ULPS
    size = f"{mismatch.ulps:.4g} ULP" if is_in_ulp else f"{error:.4g}"
    return f"{size} from the exact result, {mismatch.exact}"


def result_text(result: Result, folder: str) -> str:
    """Every failure of a result, each with its replay command."""
    return "\n\n".join(cause_text(Cause(result, failure), folder) for failure in result.failures)


def cause_text(cause: Cause, folder: str) -> str:
    """A cause in full: its test, its failure, the other tests with it, and its replay command."""
    result, failure = cause.result, cause.failure
    rows = []
    if failure is result.failures[0]:
        rows += [("test", remark) for remark in remarks(result)]
    if cause.others:
        rows.append(("also in", cause.others_text))
    command = replay_command(failure, folder) or no_example_text(failure)
    body = indent(failure_text(failure, rows), "  ")
    return f"{printable(title(result))}\n{body}\n  {command}"


def failure_text(failure: Failure, more: Sequence[tuple[str, str]] = ()) -> str:
    """A failure's message, a table of labelled details, and its log.

    `more` has further rows for the table, each a label and a text.
    """
    rows = []
    if failure.cases:  # a replay grades and counts nothing
        rows.append(("severity", extent_text(failure)))
    rows += [(input_label(excerpt.name), _tensor_text(excerpt)) for excerpt in failure.inputs]
    if failure.attrs:
        rows.append(("attributes", assignments(failure.attrs)))
    if failure.mismatch:
        rows += _mismatch_rows(failure.mismatch, with_inputs=failure.input_elements > 1)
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


def _mismatch_rows(mismatch: Mismatch, with_inputs: bool) -> Iterator[tuple[str, str]]:
    place = str(list(mismatch.index))
    if mismatch.output > 0:
        place += f" of output {mismatch.output}"
    if mismatch.name not in ("", f"output {mismatch.output}"):
        place += f" ({mismatch.name})"
    yield "index", place
    if with_inputs:
        for name, number in mismatch.inputs.items():
            yield f"{input_label(name)} there", number.with_bits
    yield "got", mismatch.got.with_bits
    yield "accepted", accepted_text(mismatch)
    if mismatch.exact is not None:
        yield "error", error_text(mismatch)


def _tensor_text(excerpt: Excerpt) -> str:
    values = [value.text for value in excerpt.values]
    if len(values) < prod(excerpt.shape):
        values.append("...")
    layout = ""
    if excerpt.strides is not None:
        layout = f" strides {list(excerpt.strides)} offset {excerpt.offset}"
    shown = f"[{', '.join(values)}]" if excerpt.shape else ", ".join(values)
    return f"{excerpt.dtype}{list(excerpt.shape)}{layout} = {shown}"
