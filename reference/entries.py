"""Checking an entry of a spec file against its operator, and filling in what the entry omits.

`operator` is None if opcert has no reference for the entry's operator.
"""

from dataclasses import replace

from opcert.reference.arithmetic.precision import CAN_JUDGE_DOUBLE
from opcert.reference.definition import Operator
from opcert.specs.dtypes import DTYPES, Kind, kind_of
from opcert.specs.entry import PLAIN_FORMATS, Entry


def main_dtype(entry: Entry, operator: Operator | None) -> str:
    """The dtype that names an entry's test: its main input's, not an index's or a mask's."""
    subject = operator.domain.subject if operator else 0
    tensor = entry.inputs[subject] if subject < len(entry.inputs) else None
    return tensor.dtype if tensor else next(iter(entry.dtypes), "none")


def completed(entry: Entry, operator: Operator | None) -> Entry:
    """The entry, with `overwrites` set on each output that the operator writes in place.

    An entry that lists no outputs gets them here, if all the operator's outputs are in place.
    """
    if operator is None:
        return entry
    meaning = operator.meaning
    if not meaning.in_place or len(entry.inputs) != meaning.inputs:
        return entry
    outputs = list(entry.outputs)
    if not outputs and len(meaning.in_place) == meaning.outputs:
        outputs = [entry.inputs[meaning.in_place[k]] for k in range(meaning.outputs)]
    for k, i in meaning.in_place.items():
        if k < len(outputs) and (output := outputs[k]):
            # If the entry omits the optional input, the output that overwrites it is omitted too.
            outputs[k] = replace(output, overwrites=i) if entry.inputs[i] else None
    return replace(entry, outputs=tuple(outputs))


def why_no_reference(entry: Entry, operator: Operator | None) -> str | None:
    """Why no output of this entry can be judged, or None if they can."""
    if operator is None:
        return "opcert has no reference for this operator"
    meaning, domain = operator.meaning, operator.domain
    entry = completed(entry, operator)
    dtype = main_dtype(entry, operator)
    for tensor in entry.tensors:
        if tensor.dtype not in DTYPES:
            return f"opcert generates no values of dtype {tensor.dtype}"
        if tensor.format not in PLAIN_FORMATS:
            return f"format {tensor.format} is not a plain array"
        if kind_of(DTYPES[tensor.dtype]) is Kind.COMPLEX and Kind.COMPLEX not in domain.kinds:
            return "opcert has no reference for complex arithmetic"
    if (len(entry.inputs), len(entry.outputs)) != (meaning.inputs, meaning.outputs):
        return (
            f"the entry has {len(entry.inputs)} inputs and {len(entry.outputs)} outputs, "
            f"but the reference has {meaning.inputs} and {meaning.outputs}"
        )
    if not any(entry.outputs):
        return "the entry has no output"
    for output in filter(None, entry.outputs):
        target = None if output.overwrites is None else entry.inputs[output.overwrites]
        if target and target.dtype != output.dtype:
            return f"an output of {output.dtype} cannot overwrite an input of {target.dtype}"
    if extra := [attr.name for attr in entry.attrs if attr.name not in domain.attrs]:
        return f"the reference does not know the attribute {extra[0]!r}"
    if kind_of(DTYPES[dtype]) not in domain.kinds:
        return f"the reference does not define this operator on {dtype}"
    if "double" in entry.dtypes and not (meaning.moves or CAN_JUDGE_DOUBLE):
        return "judging double needs a wider long double than this platform has"
    return domain.refuses(entry) if domain.refuses else None
