"""The five bundled operators against independent oracles, and the edges of what is accepted."""

import math
import warnings
from fractions import Fraction
from functools import cache
from itertools import product

import mpmath
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from inprocess import entry_for
from oracles import evaluate

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.conformance.judging.judge import judge
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.definition import with_operator
from opcert.reference.registry import declared_for
from opcert.specs.call import Call, Case
from opcert.specs.dtypes import DTYPES, bits, limits, name_of
from opcert.strategies import calls

FLOATS = ["float16", "bfloat16", "float32"]
DEFAULTS = {"Exp": {"base": -1.0, "scale": 1.0, "shift": 0.0}, "Round": {"decimals": 0}}
entry = cache(entry_for)


def expected(op, inputs, accuracy=None, **attrs):
    attrs = DEFAULTS.get(op, {}) | attrs
    found = entry(op, name_of(inputs[0].dtype))
    return evaluate(found, inputs, [1] * len(inputs), attrs, accuracy or Accuracy())[0]


def verdict(op, dtype, inputs, got, accuracy=None, **attrs):
    """ "right", "wrong" or "open", for a call on one element."""
    arrays = tuple(np.array([value], DTYPES[dtype]) for value in inputs)
    call = Call(entry(op, dtype), arrays, DEFAULTS.get(op, {}) | attrs, ())
    output = np.full((1, 1) if op == "Addr" else (1,), got, DTYPES[dtype])
    case = Case(call, (None,) * len(arrays), (1,) * len(arrays))
    judgement = judge(
        with_operator(case, declared_for(case.call.entry)),
        Outcome(OutcomeKind.RETURNED, (output,)),
        accuracy or Accuracy(),
    )
    return "wrong" if judgement.findings else "open" if judgement.comparisons[0].open else "right"


def nearest(value, dtype):
    """A Fraction rounded to nearest even, by integer arithmetic alone."""
    info, size = limits(DTYPES[dtype]), abs(value)
    if not size:
        return 0.0
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= Fraction(2) ** exponent > size
    step = max(Fraction(2) ** (exponent + 1 - info.digits), Fraction(info.least))
    result = round(value / step) * step
    return float(result) if abs(result) <= info.max else math.inf if value > 0 else -math.inf


def numbers(dtype, limit=None):
    width = DTYPES[dtype].itemsize
    patterns = st.integers(0, 256**width - 1).map(
        lambda n: float(np.array(n, f"u{width}").view(DTYPES[dtype]))
    )
    everyday = st.floats(-100, 100).map(lambda x: float(DTYPES[dtype].type(x)))
    return (patterns | everyday).filter(lambda x: abs(x) < (limit or math.inf))


def accepts(right, value):
    return not right.compare(np.full(right.shape, value, right.dtype), []).wrong.size


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data())
def test_exp_agrees_with_mpmath(dtype, data):
    x = data.draw(numbers(dtype, 200))
    base = data.draw(st.sampled_from([-1.0, 2.0, 10.0, 0.5, 1.0]))
    scale, shift = data.draw(st.tuples(*[st.floats(-4, 4, width=32)] * 2))
    with mpmath.workprec(200):
        t = (mpmath.mpf(scale) * x + shift) * (1 if base == -1 else mpmath.log(base))
        mantissa, exponent = mpmath.exp(t).man_exp
    exact = int(mantissa) * Fraction(2) ** int(exponent)
    right = expected("Exp", [np.array([x], DTYPES[dtype])], base=base, scale=scale, shift=shift)
    with np.errstate(over="ignore"):
        assert accepts(right, nearest(exact, dtype))
        if limits(DTYPES[dtype]).tiny < exact < limits(DTYPES[dtype]).max / 2:
            assert abs(Fraction(float(right.real.value[0])) / exact - 1) < 1e-12
            assert not accepts(right, nearest(exact * Fraction(103, 100), dtype))


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data(), decimals=st.integers(-10, 10))
def test_round_agrees_with_fractions(dtype, data, decimals):
    x = data.draw(numbers(dtype, 1e25))
    right = expected("Round", [np.array([x], DTYPES[dtype])], decimals=decimals)
    assert float(right.values[0]) == nearest(round(Fraction(x), decimals), dtype)


@given(
    st.integers(-(2**31), 2**31 - 1) | st.integers(-999, 999).map(lambda k: 50 * k),
    st.integers(-10, 3),
)
def test_integer_round_agrees_with_python(x, decimals):
    right, exact = (
        expected("Round", [np.array([x], np.int32)], decimals=decimals),
        round(x, decimals),
    )
    if -(2**31) <= exact < 2**31:
        assert right.values[0] == exact and not np.any(right.open)
    else:
        assert right.open.all()


@pytest.mark.parametrize("dtype", FLOATS)
@given(data=st.data())
def test_addr_agrees_with_fractions(dtype, data):
    values = data.draw(st.tuples(*[numbers(dtype, 1e12)] * 5))
    x1, x2, x3, beta, alpha = map(Fraction, values)
    exact = nearest(beta * x1 + alpha * x2 * x3, dtype)
    assert verdict("Addr", dtype, values, exact) == "right"


@pytest.mark.parametrize("dtype", ["int8", "uint8", "bool"])
@given(data=st.data())
def test_integer_addr_agrees_with_loops(dtype, data):
    call = data.draw(calls(entry("Addr", dtype)))
    x1, x2, x3, beta, alpha = call.inputs
    got, x1 = expected("Addr", call.inputs).values, np.broadcast_to(x1, (x2.size, x3.size))
    for i, j in list(product(range(x2.size), range(x3.size)))[::7]:
        total = int(beta.item()) * int(x1[i, j]) + int(alpha.item()) * int(x2[i]) * int(x3[j])
        assert got[i, j] == bool(total) if dtype == "bool" else (int(got[i, j]) - total) % 256 == 0


@given(data=st.data())
def test_movement_agrees_with_index_arithmetic(data):
    x, perm = data.draw(calls(entry("Transpose", "int64"))).inputs
    got = expected("Transpose", [x, perm]).values
    axes = [axis % x.ndim for axis in perm.tolist()]
    for index in list(np.ndindex(x.shape))[::11]:
        assert got[tuple(index[axis] for axis in axes)] == x[index]
    x, shape = data.draw(calls(entry("Expand", "int32"))).inputs
    got, own = expected("Expand", [x, shape]).values, (1,) * (shape.size - x.ndim) + x.shape
    assert got.shape == tuple(n if s in (1, -1) else s for n, s in zip(own, shape, strict=True))
    for index in list(np.ndindex(got.shape))[::11]:
        assert got[index] == x.reshape(own)[tuple(i % n for i, n in zip(index, own, strict=True))]


@cache
def onnx_cases():
    """Importing one of these modules runs its cases' exporters, which register them."""
    from onnx.backend.test.case import node

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case.node import exp, expand, round, transpose  # noqa: F401
    return node._NodeTestCases


@pytest.mark.parametrize("op", ["Exp", "Round", "Expand", "Transpose"])
def test_onnx_node_cases_are_accepted(op):
    cases = [c for c in onnx_cases() if [n.op_type for n in c.model.graph.node] == [op]]
    assert cases
    for case in cases:
        ((inputs, (output,)),) = case.data_sets
        if op == "Transpose":
            listed = [list(a.ints) for a in case.model.graph.node[0].attribute]
            inputs = [*inputs, np.array(listed[0] if listed else range(output.ndim)[::-1])]
        right = expected(op, inputs)
        assert right.shape == output.shape, case.name
        assert not right.compare(np.ascontiguousarray(output), []).wrong.size, case.name


NAN, INF = math.nan, math.inf
ULP = 2.0**-23


@pytest.mark.parametrize(
    ("op", "dtype", "inputs", "attrs", "got", "outcome"),
    [
        ("Exp", "float32", [0], {}, 1 + 3 * ULP, "right"),
        ("Exp", "float32", [0], {}, 1 + 4 * ULP, "wrong"),
        ("Exp", "float16", [0], {}, 1 + 2**-10, "wrong"),
        ("Exp", "float32", [-INF], {}, 2.0**-149, "wrong"),
        ("Exp", "float32", [-200], {}, -(2.0**-149), "wrong"),
        ("Exp", "float32", [-90], {}, 0, "wrong"),
        ("Exp", "float32", [89], {}, 3.4028235e38, "wrong"),
        ("Exp", "float32", [NAN], {}, -NAN, "right"),
        ("Exp", "float32", [NAN], {}, INF, "wrong"),
        ("Exp", "float32", [INF], {"scale": 0.0}, 1, "wrong"),
        ("Exp", "float32", [INF], {"base": 1.0}, 1, "open"),
        ("Round", "float32", [2.5], {}, 3, "wrong"),
        ("Round", "float32", [-0.25], {}, 0.0, "right"),
        ("Round", "float32", [6500], {"decimals": -3}, 7000, "wrong"),
        ("Round", "float32", [0.15], {"decimals": 1}, 0.1, "right"),
        ("Round", "float32", [0.15], {"decimals": 1}, 0.2, "right"),
        ("Round", "float32", [0.15], {"decimals": 1}, 0.15, "wrong"),
        ("Round", "bfloat16", [0.050048828125], {"decimals": 1}, 0, "wrong"),
        ("Round", "float16", [65504], {"decimals": -3}, INF, "right"),
        ("Round", "float32", [1e38], {"decimals": 1}, INF, "open"),
        ("Round", "float32", [INF], {"decimals": 1}, NAN, "wrong"),
        ("Addr", "bfloat16", [-288, 17, 17, 1, 1], {}, 0, "wrong"),
        ("Addr", "float16", [0, 32768, 0.5, 1, 2], {}, INF, "wrong"),
        ("Addr", "float32", [NAN, 2, 3, 0, 1], {}, 6, "right"),
        ("Addr", "float32", [NAN, 2, 3, 0, 1], {}, NAN, "wrong"),
        ("Addr", "float32", [1e30, 2, 3, 0, 1], {}, 7, "wrong"),
        ("Addr", "float32", [-1e6, 1e3, 1e3, 1, 1], {}, 0.5, "right"),
        ("Addr", "float32", [-1e6, 1e3, 1e3, 1, 1], {}, 0.7, "wrong"),
        ("Addr", "float32", [0, 1e30, 1e30, 1, 1e-30], {}, INF, "open"),
        ("Addr", "float32", [0, 1e-30, INF, 1, 1e-30], {}, NAN, "open"),
        ("Addr", "float32", [1, INF, 1, 1, 0], {}, 1, "open"),
    ],
)
def test_the_edges_of_the_standard_profile(op, dtype, inputs, attrs, got, outcome):
    assert verdict(op, dtype, inputs, got, **attrs) == outcome


def test_relaxed_lets_each_step_round_in_the_storage_dtype():
    relaxed = Accuracy(Profile.RELAXED)
    assert verdict("Addr", "bfloat16", [-288, 17, 17, 1, 1], 0, relaxed) == "right"
    assert verdict("Addr", "bfloat16", [-288, 17, 17, 1, 1], 16, relaxed) == "wrong"
    assert verdict("Addr", "float16", [0, 32768, 0.5, 1, 2], INF, relaxed) == "open"
    assert verdict("Round", "float16", [2.5], 3, relaxed) == "wrong"


def test_declared_flushing_excuses_zero_and_nothing_between():
    flushes = Accuracy(flushes=frozenset(["float32"]))
    assert verdict("Exp", "float32", [-90], 0, flushes) == "right"
    assert verdict("Exp", "float32", [-90], 1e-40, flushes) == "wrong"
    assert verdict("Exp", "float32", [-87], 0, flushes) == "wrong"
    assert verdict("Exp", "bfloat16", [-90], 0, flushes) == "wrong"
    assert verdict("Addr", "float32", [0, 1e-40, INF, 1, 1], NAN, flushes) != "wrong"
    assert verdict("Addr", "float32", [1e-40, 0, 0, 1e30, 1], 0, flushes) == "right"
    assert verdict("Addr", "float32", [1e-40, 0, 0, 1e30, 1], 5e-11, flushes) == "wrong"


def test_moved_data_is_bit_exact_but_for_nan():
    x = np.array([-0.0, NAN, 1e-45], np.float32)
    flushes = Accuracy(flushes=frozenset(["float32"]))
    right = expected("Transpose", [x, np.array([0])], flushes)
    assert right.compare(np.array([0.0, -NAN, 0], np.float32), []).wrong.tolist() == [0, 2]


def test_any_non_zero_byte_is_true():
    right = expected("Expand", [np.array([True, False]), np.array([2])])
    assert right.compare(np.array([255, 2], np.uint8).view(bool), []).wrong.tolist() == [1]


def rejected(profile, errors, tolerance=None):
    """How many elements of exp(0), off by these amounts, a profile rejects."""
    right = expected("Exp", [np.zeros(len(errors), np.float32)], Accuracy(profile, tolerance))
    return right.compare(np.add(errors, 1).astype(np.float32), []).wrong.size


T = 2.0**-13


@pytest.mark.parametrize(
    ("profile", "errors", "wrong"),
    [
        (Profile.TORCH, [1.1e-5, -1.1e-5], 0),
        (Profile.TORCH, [1.15e-5, NAN, INF], 3),
        (Profile.CANN_MERE, [9 * T] + [0] * 9, 0),
        (Profile.CANN_MERE, [11 * T] + [0] * 99, 1),
        (Profile.CANN_MERE, [1.1 * T] * 10, 10),
        (Profile.CANN, [1.9 * T] * 10, 0),
        (Profile.CANN, [0.009] + [0] * 99, 0),
        (Profile.CANN, [0.009] * 2 + [0] * 98, 2),
        (Profile.CANN, [0.011] + [0] * 999, 1),
    ],
)
def test_published_rules(profile, errors, wrong):
    assert rejected(profile, errors) == wrong


def test_a_published_rule_yields_to_rounding_but_not_to_a_function_budget():
    torch = Accuracy(Profile.TORCH)
    assert verdict("Addr", "float32", [-1e6, 1e3, 1e3, 1, 1], 0.0625, torch) == "right"
    off = float((bits(np.exp(np.float32([80]))) + 50).view(np.float32)[0])
    assert verdict("Exp", "float32", [80], off) == "right"
    assert verdict("Exp", "float32", [80], off, torch) == "wrong"


def test_a_users_tolerance_can_be_stricter_than_the_standard():
    assert rejected(Profile.STANDARD, [0, ULP, 2 * ULP], Tolerance(ulps=1)) == 1
    assert rejected(Profile.STANDARD, [0, ULP], Tolerance()) == 1
