"""Default entries for the built-in operators, for use without a vendor's spec files.

There is one TOML file for each family, with a list of rows. This row gives two entries, one with x
and y in float16 and one in float32:

    { ops = "GatherV2", io = "x indices:int32 axis:int32 -> y", T = "float16 float32" }

ops    The operators that the row is for.
io     The inputs, then ->, then the outputs. A tensor is name:dtype, and its dtype is T if none is
       given. After the name, * marks a dynamic tensor and ? an optional one. A suffix such as @NCHW
       gives its format. A lone - is a tensor that is always absent.
T, U   A key in capitals is a variable that lists dtypes, or names from `_DTYPE_SETS`. There is one
       entry for each combination of the variables' dtypes.
attrs  Fixes the values of some attributes.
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

#: Names for lists of dtypes. "widths" has every element width, for operators that only move data.
_DTYPE_SETS = {
    "floats": "float16 bfloat16 float32",
    "integers": "int8 uint8 int32 int64",
    "widths": "bool int8 float16 bfloat16 float32 int64",
}


def catalogue() -> Spec:
    """All the default entries, as if they were one spec file."""
    tables = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.toml"))]
    rows = [row for table in tables for row in tomllib.loads(table.decode())["rows"]]
    entries = []
    for row in rows:
        for name in row["ops"].split():
            op = operators()[name]
            for entry in _entries(name, row):
                # A user may have declared another operator under a built-in name. Then keep only
                # the entries that it can judge.
                if is_builtin(op) or not why_no_reference(entry, op):
                    entries.append(entry)
    return Spec("opcert:catalogue", hashlib.sha256(b"".join(tables)).hexdigest(), tuple(entries))


def _entries(op: str, row: dict[str, Any]) -> Iterator[Entry]:
    """The entries that one row gives for the operator `op`."""
    variables = {
        name: [dtype for word in words.split() for dtype in _DTYPE_SETS.get(word, word).split()]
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
    """Parse one tensor of `io`, such as "bias?:T". `bound` has the dtype of each variable."""
    if word == "-":
        return None
    word, _, layout = word.partition("@")
    name, _, dtype = word.partition(":")
    dtype, layout = dtype or "T", layout or "ND"
    # A format such as NCHW fixes the rank, with any size on each axis. ND allows any rank.
    rank = PLAIN_FORMATS[layout]
    sizes = ((0, None),) * rank if rank else None
    return TensorSpec(
        name.rstrip("*?"),
        bound.get(dtype, dtype),
        sizes,
        layout,
        dynamic=name.endswith("*"),
        optional=name.endswith("?"),
    )
