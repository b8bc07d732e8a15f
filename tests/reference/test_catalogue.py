"""Every built-in operator has default entries, on which the reference passes as a backend."""

from dataclasses import replace

import numpy as np
import pytest
from inprocess import result_on
from oracles import evaluate

from opcert.backends.torch.operators import OPERATORS as TORCH
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import is_builtin, operators
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space, tensors_of, why_untestable

BUILT_IN = sorted(name for name, operator in operators().items() if is_builtin(operator))
ENTRIES = catalogue().entries


def test_every_operator_has_entries_a_description_and_a_torch_mapping():
    assert len(BUILT_IN) >= 263 and {entry.op for entry in ENTRIES} == set(BUILT_IN) <= set(TORCH)
    assert len({entry.bin_filename for entry in ENTRIES}) == len(ENTRIES)
    assert not list(filter(why_untestable, ENTRIES))
    assert all(operators()[name].meaning.function.__doc__ for name in BUILT_IN)


@pytest.mark.parametrize("op", BUILT_IN)
def test_the_reference_passes_itself_with_few_open_elements(op):
    own = [entry for entry in ENTRIES if entry.op == op]
    first, last = own[1 % len(own)], own[-1]
    for entry in {"float" in entry.dtypes[0]: entry for entry in (last, first)}.values():
        # The promise of 5% is for `standard`. One large case can sway a quick sample of it.
        for level, in_file in ("smoke", 24), ("smoke", 1), ("standard", 1):
            result = result_on("numpy", replace(entry, in_file=in_file), level)
            assert not result.failures, entry
            if result.open_elements < 0.05 * result.elements:
                break
        else:
            pytest.fail(f"{result.open_elements} of {result.elements} are open in {entry}")


@pytest.mark.parametrize("size", [1, 3, 67])
def test_no_reference_tells_a_signalling_nan_from_a_quiet_one(size):
    checked = 0
    for entry in catalogue().entries:
        operator = operators()[entry.op]
        if operator.meaning.moves or {tensor and tensor.dtype for tensor in entry.inputs} != {
            "float16"
        }:
            continue
        space = Space(entry)
        formed = space.form((size,), Choice.simplest)
        if None in formed.form.inputs:
            continue
        attrs = space.defaults | dict(formed.form.attrs)
        slots = [tensors_of(slot) for slot in formed.form.inputs]
        shapes = [data.shape for slot in slots for data in slot]
        for k in range(len(shapes)):
            results = []
            for nan in (0x7C01, 0x7E01):
                inputs = [np.ones(shape, np.float16) for shape in shapes]
                inputs[k].view(np.uint16)[...] = nan
                results.append(
                    evaluate(space.entry, inputs, list(map(len, slots)), attrs)[0].values
                )
            results = [result.astype(float) for result in results]
            np.testing.assert_array_equal(*results, err_msg=entry.bin_filename)
            checked += 1
    assert checked > 80
