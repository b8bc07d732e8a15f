"""Entries for an operator of the user's own that no spec file lists, made from its declaration."""

import hashlib
from dataclasses import replace

import numpy as np

from opcert.reference.acceptance.expected import Expected
from opcert.reference.arithmetic.real import Real
from opcert.reference.definition import Operator
from opcert.reference.domain.forms import Form, Index, Indices
from opcert.reference.evaluation import results_of
from opcert.reference.registry import reporting_errors_in
from opcert.specs.dtypes import DTYPES, DType, Kind, is_float, name_of
from opcert.specs.entry import AttrSpec, Entry, Spec, TensorSpec
from opcert.strategies.valid.choices import Choice, Chooser
from opcert.strategies.valid.constraints import placeholders

_DTYPES = {
    Kind.FLOAT: ("float16", "bfloat16", "float32"),
    Kind.INTEGER: ("int8", "int32"),
    Kind.BOOL: ("bool",),
}


def default_spec(operator: Operator) -> Spec:
    """A spec with an entry for each common dtype of the kinds that the operator takes."""
    dtypes = [
        dtype for kind, names in _DTYPES.items() if kind in operator.domain.kinds for dtype in names
    ]
    with reporting_errors_in(operator.meaning.function.__code__.co_filename):
        entries = tuple(_entry(operator, dtype) for dtype in dtypes)
    digest = hashlib.sha256(repr(entries).encode()).hexdigest()
    return Spec(f"declaration:{operator.name}", digest, entries)


def _entry(operator: Operator, dtype: str) -> Entry:
    """The entry whose inputs of values all have this dtype, and whose indices are int64.

    It starts as a draft, and is corrected by running one small case. That case's form shows which
    inputs are lists, indices or optional. Its results show the dtype of each output.
    """
    entry = _draft(operator, dtype)
    lowest_rank, highest_rank = operator.domain.shapes.ranks
    shape = (2,) * min(max(lowest_rank, 2), highest_rank)  # of rank 2, if the family takes that
    chooser = Chooser(Choice.simplest, fixed={}, degenerate=True, dtype=DTYPES[dtype], entry=entry)
    form = operator.domain.shapes.form(shape, chooser)
    slots = zip(operator.meaning.input_names, form.inputs, strict=True)
    inputs = (
        TensorSpec(
            name,
            "int64" if isinstance(slot, Index | Indices) else dtype,
            dynamic=isinstance(slot, list),
            optional=i in chooser.optional or slot is None,
        )
        for i, (name, slot) in enumerate(slots)
    )
    entry = replace(entry, inputs=tuple(inputs))
    results = _results(operator, entry, form)
    outputs = (
        TensorSpec(name, _dtype_of(result, DTYPES[dtype]), dynamic=isinstance(result, list))
        for name, result in zip(_output_names(operator), results, strict=True)
    )
    return replace(entry, outputs=tuple(outputs))


def _draft(operator: Operator, dtype: str) -> Entry:
    """An entry in which every input and output is one tensor of this dtype."""
    inputs = tuple(TensorSpec(name, dtype) for name in operator.meaning.input_names)
    outputs = tuple(TensorSpec(name, dtype) for name in _output_names(operator))
    attrs = tuple(AttrSpec(name) for name in operator.domain.attrs)
    return Entry(operator.name, f"{operator.name}_{dtype}", inputs, outputs, attrs)


def _output_names(operator: Operator) -> list[str]:
    count = operator.meaning.outputs
    return ["y"] if count == 1 else [f"y{k}" for k in range(count)]


def _results(operator: Operator, entry: Entry, form: Form) -> list[object]:
    """What the declaration gives for inputs of ones."""
    defaults = {name: attr.default for name, attr in operator.domain.attrs.items()}
    attrs = {name: value(entry) if callable(value) else value for name, value in defaults.items()}
    return results_of(operator, entry, *placeholders(entry, form), {**attrs, **form.attrs})


def _dtype_of(result: object, main: DType) -> str:
    """The dtype of the output for a result. Floats take the main input's, if that is a float."""
    result = result[0] if isinstance(result, list) else result
    result = result.value if isinstance(result, Real) else result
    dtype = result.dtype if isinstance(result, Expected) else np.asarray(result).dtype
    if is_float(dtype):
        return name_of(main) if is_float(main) else "float32"
    return name_of(dtype)
