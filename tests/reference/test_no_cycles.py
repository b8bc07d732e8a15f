"""Tests run with the garbage collector nearly off, so a cycle would keep a case's arrays alive."""

import gc

import pytest

from opcert.reference.arithmetic.real import Real
from opcert.reference.catalogue import catalogue
from opcert.strategies.arrays.build import build
from opcert.strategies.required import ordinary
from opcert.strategies.valid.space import Space

FLOAT_ENTRY_OF_EACH = {e.op: e for e in catalogue().entries if "float32" in e.dtypes}


@pytest.fixture
def keeping_garbage():
    gc.collect()
    gc.set_debug(gc.DEBUG_SAVEALL)
    yield
    gc.set_debug(0)
    gc.garbage.clear()


def test_no_operator_makes_its_bounds_refer_to_themselves(keeping_garbage):
    for entry in FLOAT_ENTRY_OF_EACH.values():
        space = Space(entry)
        for output in build(space, ordinary(space, (3, 5), seed=0)).expected:
            if output.values.size:
                output.accepted(0)
    del output
    gc.collect()
    in_cycles = [one for one in gc.garbage if isinstance(one, Real)]
    assert {getattr(one._bounds, "__qualname__", "exact") for one in in_cycles} == set()
