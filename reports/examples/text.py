"""A stored example in words."""

from math import prod

import numpy as np

from opcert.reports.examples.file import Example
from opcert.reports.text.failure import failure_text
from opcert.reports.text.numbers import aligned, assignments, attribute_texts, excerpts, number
from opcert.reports.text.summary import allowing_text
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, name_of
from opcert.specs.errors import printable

_SHOWN = 40  # enough for the 33 elements to which a fault in a tail often shrinks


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
    failure, wrong = example.failure, example.failure.mismatch
    lines = headline(example)
    if origin := failure.origin:
        output = list(origin.output_shape)
        lines += ["", f"before shrinking: {origin.wrong:,} wrong in an output of {output}"]
        lines += ["  (a map of it: . is a region with no wrong element, and 9 has only wrong ones)"]
        lines += [printable(f"  {row.replace('0', '.')}") for row in origin.map]
    for n, case in enumerate(example.earlier, 1):
        lines += ["", f"earlier call {n}: {_call_text(case)}"]
    # By shape, the index of the first wrong element.
    marks = {}
    if wrong and wrong.output < len(example.right):
        marks[example.right[wrong.output].shape] = wrong.index
    # Tensors of one shape go side by side, so that an element's inputs and outputs share a line.
    tables: dict[tuple[int, ...], list[tuple[str, Array]]] = {}
    for name, array in _tensors(example):
        tables.setdefault(array.shape, []).append((name, array))
    for shape, columns in tables.items():
        lines += ["", *_table(shape, columns, marks.get(shape), whole)]
    return "\n".join(lines)


def _call_text(case: Case) -> str:
    tensors = [f"{e.name} {e.dtype}{list(e.shape)}" for e in excerpts(case)]
    attrs = [f"{name}={text}" for name, text in attribute_texts(case).items()]
    return printable(f"{case.call.op}({', '.join(tensors + attrs)})")


def _tensors(example: Example) -> list[tuple[str, Array]]:
    named = [(e.name, a) for e, a in zip(excerpts(example.case), example.case.arrays, strict=True)]
    for word, arrays in (("got", example.got), ("right", example.right)):
        named += [(f"{word} {i}" if len(arrays) > 1 else word, a) for i, a in enumerate(arrays)]
    return named


def _table(
    shape: tuple[int, ...],
    columns: list[tuple[str, Array]],
    marked: tuple[int, ...] | None,
    whole: bool,
) -> list[str]:
    """A row for each element, around the marked one, and a column for each tensor."""
    size = prod(shape)
    start = 0
    count = size if whole else min(size, _SHOWN)
    if marked and size:
        flat = int(np.ravel_multi_index(marked[: len(shape)], shape, mode="clip"))
        start = min(max(flat - count // 2, 0), size - count)
    rows = [[f"of {list(shape)}", *(printable(f"{n} {name_of(a.dtype)}") for n, a in columns), ""]]
    for flat in range(start, start + count):
        index = tuple(map(int, np.unravel_index(flat, shape)))
        cells = (number(array[index]).with_bits for _, array in columns)
        rows.append([str(list(index)), *cells, "<- first wrong" if index == marked else ""])
    lines = aligned(rows)
    if count < size:
        lines.append(f"{size - count:,} more elements; --all shows them")
    return lines
