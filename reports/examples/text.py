"""A stored example as the text that `opcert show` prints: a headline, and tables of its values."""

from math import prod

import numpy as np

from opcert.reports.examples.file import Example
from opcert.reports.text.failure import failure_text
from opcert.reports.text.numbers import aligned, assignments, attribute_texts, excerpts, number
from opcert.reports.text.summary import allowing_text
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, name_of
from opcert.specs.errors import printable

#: The most elements of a tensor that are shown. A fault in a tail often shrinks to 33: one vector
#: of 32, and one element after it.
_SHOWN = 40


def headline(example: Example) -> list[str]:
    """What failed, where and how."""
    entry, settings = example.case.call.entry, example.settings
    rule = f"the {settings.profile} profile"
    if settings.tolerance:
        rule = "rtol {:g}, atol {:g} and {:g} ULP".format(*settings.tolerance)
    rule += allowing_text(settings.allowances)
    circumstances = [f"{settings.backend} ({settings.target})"]
    if settings.device:
        circumstances.append(f"device {settings.device}")
    if settings.options:
        circumstances.append(assignments(settings.options))
    return [
        printable(f"{entry.op} {'/'.join(entry.dtypes)} ({entry.bin_filename})"),
        printable(f"found on {', '.join(circumstances)}; judged by {rule}"),
        *failure_text(example.failure).splitlines(),
    ]


def example_text(example: Example, whole: bool = False) -> str:
    """What `opcert show` prints. With `whole`, no element of any tensor is left out."""
    failure = example.failure
    lines = headline(example)
    if origin := failure.origin:  # the failing case as it was first found
        output = list(origin.output_shape)
        lines += ["", f"before shrinking: {origin.wrong:,} wrong in an output of {output}"]
        lines += ["  (a map of it: . is a region with no wrong element, and 9 has only wrong ones)"]
        lines += [printable(f"  {row.replace('0', '.')}") for row in origin.map]
    # Some faults show only after other calls, which leave state behind.
    for n, case in enumerate(example.earlier, start=1):
        lines += ["", f"earlier call {n}: {_call_text(case)}"]
    # The first wrong element is marked in the table that has the shape of its output.
    first_wrong = failure.mismatch
    marked_by_shape = {}
    if first_wrong and first_wrong.output < len(example.right):
        marked_by_shape[example.right[first_wrong.output].shape] = first_wrong.index
    # Tensors of one shape go side by side, so that an element's inputs and outputs share a line.
    tables: dict[tuple[int, ...], list[tuple[str, Array]]] = {}
    for name, array in _tensors(example):
        tables.setdefault(array.shape, []).append((name, array))
    for shape, columns in tables.items():
        lines += ["", *_table(shape, columns, marked_by_shape.get(shape), whole)]
    return "\n".join(lines)


def _call_text(case: Case) -> str:
    """A call without its values, as in `Round(x float16[3, 5], decimals=2)`."""
    tensors = [f"{x.name} {x.dtype}{list(x.shape)}" for x in excerpts(case)]
    attrs = [f"{name}={text}" for name, text in attribute_texts(case).items()]
    return printable(f"{case.call.op}({', '.join(tensors + attrs)})")


def _tensors(example: Example) -> list[tuple[str, Array]]:
    """With a heading for each: the inputs, the kernel's outputs, and the right outputs."""
    input_names = [x.name for x in excerpts(example.case)]
    named = list(zip(input_names, example.case.arrays, strict=True))
    for word, outputs in (("got", example.got), ("right", example.right)):
        for i, output in enumerate(outputs):
            named.append((f"{word} {i}" if len(outputs) > 1 else word, output))
    return named


def _table(
    shape: tuple[int, ...],
    columns: list[tuple[str, Array]],
    marked: tuple[int, ...] | None,
    whole: bool,
) -> list[str]:
    """A column for each tensor, and a row for each element near the index `marked`."""
    size = prod(shape)
    start = 0
    count = size if whole else min(size, _SHOWN)
    if marked and size:
        flat = int(np.ravel_multi_index(marked[: len(shape)], shape, mode="clip"))
        start = min(max(flat - count // 2, 0), size - count)
    headings = [printable(f"{name} {name_of(array.dtype)}") for name, array in columns]
    rows = [[f"of {list(shape)}", *headings, ""]]  # the last column is for the mark
    for flat in range(start, start + count):
        index = tuple(map(int, np.unravel_index(flat, shape)))
        cells = (number(array[index]).with_bits for _, array in columns)
        rows.append([str(list(index)), *cells, "<- first wrong" if index == marked else ""])
    lines = aligned(rows)
    if count < size:
        lines.append(f"{size - count:,} more elements; --all shows them")
    return lines
