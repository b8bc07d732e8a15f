"""A stored example as raw tensors and a JSON description, for a harness in another language."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import isfinite
from typing import Any

from opcert.reports.examples.file import Example
from opcert.reports.text.numbers import excerpts
from opcert.specs.call import Case
from opcert.specs.dtypes import Array, name_of

NAME = "example.json"
FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Accepted:
    """The values that are accepted for one output, element by element."""

    #: One right output.
    right: Array
    #: How a harness should compare. "bits": equal to `right` bit for bit. "intervals": inside one
    #: of `intervals`. "example": `right` is one right output, and only opcert can judge others.
    compare: str
    #: Marks the elements that are not judged.
    open: Array
    #: Pairs of arrays, with each element's lowest and highest accepted value.
    intervals: Sequence[tuple[Array, Array]] = ()


def render(example: Example, accepted: Sequence[Accepted]) -> dict[str, bytes]:
    """The content of each file, by name. Names are fixed, so an example cannot choose a path."""
    files = _TensorFiles()
    failure = example.failure
    description = {
        "format_version": FORMAT_VERSION,
        "earlier_calls": [
            _call(case, f"earlier{n}_", files) for n, case in enumerate(example.earlier)
        ],
        "call": _call(example.case, "", files),
        "repeats": example.repeats,
        "expected": [_expected(rule, k, files) for k, rule in enumerate(accepted)],
        "got": [
            {**_dtype_and_shape(output), "file": files.add(f"got{k}", output)}
            for k, output in enumerate(example.got)
        ],
        "failure": {
            "kind": failure.kind,
            "message": failure.message,
            "mismatch": asdict(failure.mismatch) if failure.mismatch else None,
            "facts": failure.facts,
        },
        "setting": asdict(example.settings),
    }
    text = json.dumps(description, indent=1, allow_nan=False)
    # The description comes last, so that a folder that has it also has all its tensors.
    return {**files.contents, NAME: text.encode() + b"\n"}


class _TensorFiles:
    def __init__(self) -> None:
        self.contents: dict[str, bytes] = {}

    def add(self, stem: str, array: Array) -> str:
        """Keep the array's bytes as a file, and give that file's name."""
        name = f"{stem}.bin"
        self.contents[name] = array.tobytes()
        return name


def _call(case: Case, prefix: str, files: _TensorFiles) -> dict[str, Any]:
    """The JSON description of a call. Its inputs are added to `files`, under names with `prefix`.

    An input that is a view gets two files: its elements in order, and its whole buffer.
    """
    names = (excerpt.name for excerpt in excerpts(case))
    inputs: list[dict[str, Any] | None] = []
    for i, (array, layout) in enumerate(zip(case.call.inputs, case.layouts, strict=True)):
        if array is None:
            inputs.append(None)
            continue
        file = files.add(f"{prefix}input{i}", array)
        view = None
        if layout:
            buffer = files.add(f"{prefix}input{i}_buffer", layout.buffer(array))
            view = {"file": buffer, "strides": layout.strides, "offset": layout.offset}
        inputs.append({"name": next(names), **_dtype_and_shape(array), "file": file, "view": view})
    return {
        "op": case.call.op,
        "entry": case.call.entry.bin_filename,
        "attrs": {name: _json_value(value) for name, value in case.call.attrs.items()},
        "inputs": inputs,
        "outputs": [
            {"dtype": name_of(dtype), "shape": shape} for shape, dtype in case.call.outputs
        ],
    }


def _expected(rule: Accepted, k: int, files: _TensorFiles) -> dict[str, Any]:
    """What is accepted for output number k."""
    return {
        **_dtype_and_shape(rule.right),
        "file": files.add(f"expected{k}", rule.right),
        "compare": rule.compare,
        "intervals": [
            {"low": files.add(f"low{k}_{j}", low), "high": files.add(f"high{k}_{j}", high)}
            for j, (low, high) in enumerate(rule.intervals)
        ],
        "open": files.add(f"open{k}", rule.open) if rule.open.any() else None,
    }


def _dtype_and_shape(array: Array) -> dict[str, Any]:
    return {"dtype": name_of(array.dtype), "shape": array.shape}


def _json_value(value: Any) -> Any:
    """An attribute's value for JSON, where infinity and NaN become text that `strtod` reads."""
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    return str(value) if isinstance(value, float) and not isfinite(value) else value
