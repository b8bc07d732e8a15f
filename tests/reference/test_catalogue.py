"""Every built-in operator has default entries, on which PyTorch agrees with the reference."""

from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from oracles import evaluate

from opcert.backends.torch.operators import OPERATORS as TORCH
from opcert.conformance.engine.run_test import run_test
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.settings.loading import checked_settings
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import is_builtin, operators
from opcert.reports.records import Status
from opcert.strategies.valid.choices import Choice
from opcert.strategies.valid.space import Space, tensors_of, why_untestable

BUILT_IN = sorted(name for name, operator in operators().items() if is_builtin(operator))
ENTRIES = catalogue().entries


def test_every_operator_has_entries_a_description_and_a_torch_mapping():
    assert len(BUILT_IN) >= 263 and {entry.op for entry in ENTRIES} == set(BUILT_IN) <= set(TORCH)
    assert len({entry.bin_filename for entry in ENTRIES}) == len(ENTRIES)
    assert not list(filter(why_untestable, ENTRIES))
    assert all(operators()[name].meaning.function.__doc__ for name in BUILT_IN)


@cache
def torch_plan(level):
    """That of `opcert run --backend torch --catalogue`, which has the shipped waivers."""
    settings = checked_settings(backend=["torch"], catalogue=True, level=level, in_process=True)
    return make_plan(settings, Path.cwd())


def result_on_torch(entry, level, in_file):
    """The more entries its file has, the fewer large cases an entry gets."""
    plan = torch_plan(level)
    (test,) = (test for test in plan.tests if test.entry == entry)
    test = replace(test, entry=replace(entry, in_file=in_file))
    with closing(plan.sessions.start("torch", "torch")) as session:
        return run_test(test, plan, session).result


def sample_of(op):
    """One of the operator's float entries and one of its others, where it has both."""
    entries = [entry for entry in ENTRIES if entry.op == op]
    second, last = entries[1 % len(entries)], entries[-1]
    by_is_float = {"float" in entry.dtypes[0]: entry for entry in (last, second)}
    return by_is_float.values()


@pytest.mark.sampled(every=6)
@pytest.mark.parametrize("op", BUILT_IN)
def test_pytorch_passes_with_its_waivers_and_few_open_elements(op):
    for entry in sample_of(op):
        # The promise of 5% is for `standard`. One large case can sway a quick sample of it.
        for level, in_file in ("smoke", 24), ("smoke", 1), ("standard", 1):
            result = result_on_torch(entry, level, in_file)
            assert not result.failures, entry
            assert result.status in (Status.PASSED, Status.WAIVED, Status.PARTIAL), result.reason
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
