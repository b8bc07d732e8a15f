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
    """What one output may hold, element by element."""

    #: One right output.
    right: Array
    #: "bits", "intervals", or "example" where only opcert can tell which other outputs are right.
    compare: str
    #: Marks the elements that are not judged.
    open: Array
    intervals: Sequence[tuple[Array, Array]] = ()


def render(example: Example, accepted: Sequence[Accepted]) -> dict[str, bytes]:
    """The content of each file, by name. No name holds text from the example."""
    files: dict[str, bytes] = {}

    def store(name: str, array: Array) -> str:
        files[f"{name}.bin"] = array.tobytes()
        return f"{name}.bin"

    def call(case: Case, prefix: str) -> dict[str, Any]:
        names = (excerpt.name for excerpt in excerpts(case))
        inputs: list[dict[str, Any] | None] = []
        for i, (array, layout) in enumerate(zip(case.call.inputs, case.layouts, strict=True)):
            if array is None:
                inputs.append(None)
                continue
            file = store(f"{prefix}input{i}", array)
            view = layout and {
                "file": store(f"{prefix}input{i}_buffer", layout.buffer(array)),
                **layout._asdict(),
            }
            inputs.append(
                {"name": next(names), **_dtype_and_shape(array), "file": file, "view": view}
            )
        return {
            "op": case.call.op,
            "entry": case.call.entry.bin_filename,
            "attrs": {name: _json_value(value) for name, value in case.call.attrs.items()},
            "inputs": inputs,
            "outputs": [{"dtype": name_of(o.dtype), "shape": o.shape} for o in case.call.outputs],
        }

    failure = example.failure
    description = {
        "format_version": FORMAT_VERSION,
        "earlier_calls": [call(case, f"earlier{n}_") for n, case in enumerate(example.earlier)],
        "call": call(example.case, ""),
        "repeats": example.repeats,
        "expected": [
            {
                **_dtype_and_shape(rule.right),
                "file": store(f"expected{k}", rule.right),
                "compare": rule.compare,
                "intervals": [
                    {"low": store(f"low{k}_{j}", low), "high": store(f"high{k}_{j}", high)}
                    for j, (low, high) in enumerate(rule.intervals)
                ],
                "open": store(f"open{k}", rule.open) if rule.open.any() else None,
            }
            for k, rule in enumerate(accepted)
        ],
        "got": [
            {**_dtype_and_shape(a), "file": store(f"got{k}", a)} for k, a in enumerate(example.got)
        ],
        "failure": {
            "kind": failure.kind,
            "message": failure.message,
            "mismatch": failure.mismatch and asdict(failure.mismatch),
            "facts": failure.facts,
        },
        "setting": asdict(example.settings),
    }
    # Last, so that a folder with a description has all its tensors.
    return files | {NAME: json.dumps(description, indent=1, allow_nan=False).encode() + b"\n"}


def _dtype_and_shape(array: Array) -> dict[str, Any]:
    return {"dtype": name_of(array.dtype), "shape": array.shape}


def _json_value(value: Any) -> Any:
    """JSON has no infinity or NaN, so they go as the text that `strtod` reads."""
    if isinstance(value, list | tuple):
        return list(map(_json_value, value))
    return str(value) if isinstance(value, float) and not isfinite(value) else value
