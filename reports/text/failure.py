"""A failure in words, as the terminal, pytest and JUnit show it."""

from math import prod
from pathlib import PurePath
from textwrap import indent

from opcert.reports.files import path_argument, shell_command
from opcert.reports.records import Excerpt, Failure, Mismatch, Result
from opcert.reports.text.summary import title
from opcert.specs.errors import printable


def replay_command(failure: Failure, folder: str) -> str | None:
    """`folder` is where the report lies."""
    if failure.example is None:
        return None
    path = path_argument(PurePath(folder, failure.example))
    return shell_command(["opcert", "replay", path, *failure.replay_arguments])


def input_label(name: str) -> str:
    """Specs give inputs names such as `result` and `y`, which alone would mislead."""
    return name if name.startswith("input") else f"input {name}"


def accepted_text(mismatch: Mismatch) -> str:
    return " or ".join(
        f"{lo.text} ({lo.bits})" if lo.text == hi.text else f"{lo.text} to {hi.text}"
        for lo, hi in mismatch.accepted
    )


def error_text(mismatch: Mismatch) -> str:
    size = "not a finite distance" if mismatch.ulps is None else f"{mismatch.ulps:.4g} ULP"
    return f"{size} from the exact result, {mismatch.exact}"


def result_text(result: Result, folder: str) -> str:
    """Every failure of a result, each with its replay command."""
    heading = printable(title(result))
    blocks = []
    for failure in result.failures:
        command = replay_command(failure, folder) or "(the example is too large to store)"
        blocks.append(f"{heading}\n{indent(failure_text(failure), '  ')}\n  {command}")
    return "\n\n".join(blocks)


def failure_text(failure: Failure) -> str:
    rows = [(input_label(excerpt.name), _tensor_text(excerpt)) for excerpt in failure.inputs]
    if failure.attrs:
        rows.append(("attributes", ", ".join(f"{k}={v}" for k, v in failure.attrs.items())))
    if mismatch := failure.mismatch:
        output = f" of output {mismatch.output}" if mismatch.output else ""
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
    if failure.earlier_calls:
        rows.append(("needs", f"{failure.earlier_calls} earlier call(s), kept in the example"))
    if failure.intermittent:
        rows.append(("intermittent", "a replay repeats the call many times"))
    rows += [("fact", fact) for fact in failure.facts]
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
