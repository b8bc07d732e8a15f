"""How small an error a test would have rejected, and that a test which zeros pass is no pass."""

import numpy as np
import pytest
from inprocess import entry_for, result_on

from opcert.backends import Backend
from opcert.reference import Tolerance
from opcert.specs.entry import Entry, TensorSpec

X = TensorSpec("x", "float32")


@pytest.fixture
def mine(declare):
    def declared(function, **arguments):
        declare("Mine", **arguments)(function)
        return Entry("Mine", "mine", (X,), (X,) * arguments.get("outputs", 1))

    return declared


class Scaled(Backend):
    def open(self, device, options):
        self.factor = float(options["factor"])

    def run(self, call):
        x = call.inputs[0]
        with np.errstate(all="ignore"):
            return np.where(abs(x) > 1e-30, x * self.factor, x)


def test_it_is_the_least_error_that_fails(mine):
    entry = mine(lambda x: x, tolerance=Tolerance(rtol=1e-3))
    result = result_on(Scaled, entry, factor="0.9992")
    assert (result.status, result.sensitivity) == ("passed", 1e-3)
    assert result_on(Scaled, entry, factor="0.9988").status == "failed"


@pytest.mark.parametrize(
    ("function", "arguments"),
    [
        (lambda x: np.tanh(x) * 2.5e-6, {"tolerance": Tolerance(atol=1e-4)}),
        (lambda x: (-x, x.within(lambda x: 2 * abs(x), x)), {"outputs": 2}),
    ],
)
def test_a_test_that_an_output_of_zeros_would_pass_is_partial(mine, function, arguments):
    result = result_on("numpy", mine(function, **arguments))
    assert (result.status, result.sensitivity) == ("partial", 1)
    assert "zeros would have passed" in result.reason


@pytest.mark.parametrize(
    ("op", "dtype", "least", "most"),
    [
        ("Transpose", "int8", 0, 0),
        ("Neg", "float16", 2**-12, 2**-11),
        ("Tanh", "float32", 2e-7, 7e-7),
    ],
)
def test_it_follows_the_bounds_of_built_in_operators(op, dtype, least, most):
    assert least * 0.98 <= result_on("numpy", entry_for(op, dtype)).sensitivity <= most * 1.01


def test_an_operator_whose_right_result_is_zeros_has_none():
    result = result_on("numpy", entry_for("ZerosLike", "float32"))
    assert (result.status, result.sensitivity) == ("passed", None)
