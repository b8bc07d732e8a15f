"""Default entries for the built-in operators, for use without a vendor's spec files.

There is one TOML file for each family. Each row gives its `ops` one entry for every combination of
its capital letters' dtypes. In `io`, a tensor is name:dtype, where the dtype is T unless it is
given. After a name, * marks a dynamic tensor and ? an optional one, and @NCHW ends one that has
that format. A lone - is a tensor that is left out. `attrs` fixes the values of some attributes.
"""

import hashlib
import tomllib
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

from opcert.reference.entries import why_no_reference
from opcert.reference.registry import is_builtin, operators
from opcert.specs.entry import PLAIN_FORMATS, AttrSpec, Entry, Spec, TensorSpec

_SETS = {
    "floats": "float16 bfloat16 float32",
    "integers": "int8 uint8 int32 int64",
    "widths": "bool int8 float16 bfloat16 float32 int64",
}


def catalogue() -> Spec:
    tables = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.toml"))]
    entries = tuple(
        entry
        for table in tables
        for row in tomllib.loads(table.decode())["rows"]
        for op in row["ops"].split()
        if op in operators()
        for entry in _entries(op, row)
        # A user's operator may share a built-in one's name, and nothing else.
        if is_builtin(operators()[op]) or not why_no_reference(entry, operators()[op])
    )
    return Spec("opcert:catalogue", hashlib.sha256(b"".join(tables)).hexdigest(), entries)


def _entries(op: str, row: dict[str, Any]) -> Iterator[Entry]:
    variables = {
        name: [dtype for word in words.split() for dtype in _SETS.get(word, word).split()]
        for name, words in row.items()
        if name.isupper()
    }
    fixed = row.get("attrs", {})
    attrs = tuple(
        AttrSpec(name, fixed.get(name), name in fixed) for name in operators()[op].domain.attrs
    )
    for dtypes in product(*variables.values()):
        bound = dict(zip(variables, dtypes, strict=True))
        inputs, outputs = (
            tuple(_tensor(word, bound) for word in side.split()) for side in row["io"].split("->")
        )
        words = [op, *dtypes, *(f"{name}_{value}" for name, value in fixed.items())]
        yield Entry(op, "_".join(words), inputs, outputs, attrs)


def _tensor(word: str, bound: dict[str, str]) -> TensorSpec | None:
    if word == "-":
        return None
    word, _, layout = word.partition("@")
    name, _, dtype = word.partition(":")
    dtype, layout = dtype or "T", layout or "ND"
    sizes = ((0, None),) * rank if (rank := PLAIN_FORMATS[layout]) else None
    return TensorSpec(
        name.rstrip("*?"),
        bound.get(dtype, dtype),
        sizes,
        layout,
        dynamic=name.endswith("*"),
        optional=name.endswith("?"),
    )
