"""The operators of two or more operands, against Python's integers, fractions and mpmath."""

import math
import operator
import time
from dataclasses import replace
from fractions import Fraction
from functools import cache
from itertools import product

import mpmath
import numpy as np
import pytest
from inprocess import entry_for
from oracles import evaluate

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.evaluation import STANDARD
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import assemble, build
from opcert.strategies.arrays.values import specials
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.recipe import Strides
from opcert.strategies.shrinking.shrink import shrink
from opcert.strategies.valid.space import Space

inf, nan = math.inf, math.nan
LEAST = -(2**31)
base_entry = cache(entry_for)


def entry_of(op, dtypes, out):
    entry = base_entry(
        op, "bool" if op.startswith("Logical") else "int32" if op in BITS else "float32"
    )
    inputs = tuple(replace(t, dtype=d) for t, d in zip(entry.inputs, dtypes, strict=True))
    return replace(entry, inputs=inputs, outputs=(replace(entry.outputs[0], dtype=out),))


def expected(op, dtype, *inputs, out=None, accuracy=STANDARD, **attrs):
    dtypes = [dtype] * len(inputs) if isinstance(dtype, str) else dtype
    arrays = [np.array(x, DTYPES[d]) for x, d in zip(inputs, dtypes, strict=True)]
    entry = entry_of(op, dtypes, out or ("bool" if op in TRUTHS else dtypes[0]))
    return evaluate(entry, arrays, [1] * len(arrays), attrs, accuracy)[0]


def accepts(result, values):
    got = np.array(values, result.dtype)
    comparison = result.compare(got, [got])
    return not comparison.wrong.size and not comparison.open


def truncating(a, b):
    return math.trunc(Fraction(a) / b)


def integer_power(a, b):
    return pow(a, b, 2**64) if b >= 0 else math.trunc(Fraction(a) ** b) if abs(a) == 1 else 0


TRUTHS = {
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalAnd": lambda a, b: bool(a and b),
    "LogicalOr": lambda a, b: bool(a or b),
}
BITS = {
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "RightShift": lambda a, b: a // 2**b,
    "Gcd": math.gcd,
}
#: These hold for integers and for fractions alike.
NUMBERS = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "SquaredDifference": lambda a, b: (a - b) ** 2,
    "Maximum": max,
    "Minimum": min,
    "FloorDiv": operator.floordiv,
    "TruncateDiv": truncating,
    "FloorMod": operator.mod,
    "Mod": lambda a, b: a - truncating(a, b) * b,
    "TruncateMod": lambda a, b: a - truncating(a, b) * b,
    "ClipByValue": lambda x, low, high: low if low > high else sorted([x, low, high])[1],
    "ClipByValueV2": lambda x, low, high: high if low > high else sorted([x, low, high])[1],
    "Addcmul": lambda term, a, b, value: term + value * a * b,
}
INTEGERS = {
    **NUMBERS,
    **BITS,
    **TRUTHS,
    "Div": operator.floordiv,
    "RealDiv": truncating,
    "DivNoNan": lambda a, b: b and truncating(a, b),
    "Pow": integer_power,
}
FLOATS = {
    **NUMBERS,
    **dict.fromkeys(["Div", "RealDiv", "DivNoNan", "Xdivy"], operator.truediv),
    "Addcdiv": lambda term, a, b, value: term + value * a / b,
    "Lerp": lambda start, end, weight: (1 - weight) * start + weight * end,
    "Axpy": lambda a, b: a - Fraction(5, 2) * b,
    "Pow": lambda a, b: mpmath.power(float(a), float(b)),
    "Atan2": lambda a, b: mpmath.atan2(float(a), float(b)),
    "Xlogy": lambda a, b: float(a) * mpmath.log(float(b)),
}


@cache
def small_recipes(op):
    recipes = recipes_for(Space(entry_for(op, "int32")), Level.SMOKE, strided=True)
    return [recipe for recipe in recipes if math.prod(recipe.shape) <= 300]


@pytest.mark.parametrize("dtype", ["int8", "int64", "uint64"])
@pytest.mark.parametrize("op", INTEGERS)
def test_generated_integer_cases_match_python(op, dtype):
    """Python raises on a divisor of 0, so this also shows that none is generated."""
    arity = 4 if op == "Addcmul" else 3 if op.startswith("Clip") else 2
    space = Space(entry_of(op, [dtype] * arity, "bool" if op in TRUTHS else dtype))
    like = {2: "Add", 3: "ClipByValue"}.get(arity)
    recipes = small_recipes(like) if like else recipes_for(space, Level.SMOKE, max_elements=300)
    info, checked = np.iinfo(dtype), 0
    for recipe in recipes[::4]:
        case = build(space, replace(recipe, aim=None))
        got = case.expected[0].values.ravel().tolist()
        columns = [x.ravel().tolist() for x in np.broadcast_arrays(*case.call.inputs)]
        exact = map(INTEGERS[op], *columns)
        assert got == [(y - info.min) % 2**info.bits + info.min for y in exact]
        checked += len(got)
    assert checked > 300


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32"])
@pytest.mark.parametrize("op", FLOATS)
def test_floats_match_exact_arithmetic_and_reject_a_small_error(op, dtype):
    rng = np.random.default_rng(0)
    arity = len(base_entry(op, "float32").inputs)
    inputs = [(rng.uniform(0.2, 4, 80) * rng.choice([-1, 1], 80)) for _ in range(arity)]
    if op in ("Pow", "Xlogy"):
        inputs[op == "Xlogy"] = abs(inputs[op == "Xlogy"])
    if arity == 4:
        inputs[3] = np.array(-0.7)
    inputs = [x.astype(DTYPES[dtype]) for x in inputs]
    columns = [map(Fraction, x.astype(float)) for x in np.broadcast_arrays(*inputs)]
    with mpmath.workprec(100):
        exact = np.array([float(y) for y in map(FLOATS[op], *columns)])
    result = expected(op, dtype, *inputs, **({"alpha": -2.5} if op == "Axpy" else {}))
    np.testing.assert_allclose(result.real.value, exact, rtol=1e-13)
    assert accepts(result, exact)
    error = {"float16": 2**-9, "bfloat16": 2**-6, "float32": 2**-17}[dtype]
    off = (exact * (1 + error)).astype(result.dtype)
    assert result.compare(off, [off]).wrong.size >= 0.9 * np.count_nonzero(exact)


@pytest.mark.parametrize("dtype", ["bfloat16", "double"])
@pytest.mark.parametrize("op", TRUTHS)
def test_truths_of_special_floats_match_python(op, dtype):
    a, b = zip(*product(specials(DTYPES[dtype]).astype(float).tolist(), repeat=2), strict=True)
    assert expected(op, dtype, a, b).values.tolist() == list(map(TRUTHS[op], a, b))


def test_bools_add_as_or_subtract_as_xor_and_multiply_as_and():
    a, b = zip(*product([False, True], repeat=2), strict=True)
    assert expected("Add", "bool", a, b).values.tolist() == [False, True, True, True]
    assert expected("Sub", "bool", a, b).values.tolist() == [False, True, True, False]
    assert expected("Mul", "bool", a, b).values.tolist() == [False, False, False, True]


def test_ger_is_the_outer_product():
    assert expected("Ger", "float32", [2, -3], [1, 5, 7]).values.tolist() == [
        [2, 10, 14],
        [-3, -15, -21],
    ]


@pytest.mark.parametrize(
    ("op", "inputs", "right", "wrong"),
    [
        ("Add", (1, 2**-24), [1], [1 + 2**-23]),
        ("Div", (0, 3), [0], [2**-149]),
        ("Div", (1e-30, 1e30), [0], [-(2**-149)]),
        ("Div", (1, -0.0), [-inf], [inf, nan]),
        ("DivNoNan", (nan, 0), [0], [nan]),
        ("DivNoNan", (inf, inf), [nan], [0]),
        ("Xdivy", (0, nan), [0], [nan]),
        ("Xlogy", (0, nan), [nan], [0]),
        ("Xlogy", (0, -1), [0], [nan]),
        ("Xlogy", (1e30, 1), [0], [1e-15]),
        ("FloorDiv", (6, 3), [2], [1]),
        ("FloorDiv", (1, 0.1), [9, 10], [9.5, 8, 11]),
        ("FloorDiv", (-1, inf), [0, -1], [-0.5, nan]),
        ("FloorDiv", (inf, 2), [inf], [nan]),
        ("TruncateDiv", (-7, 2), [-3], [-4, -3.5]),
        ("Mod", (2**100, 3), [1], [0]),
        ("Mod", (-5, inf), [-5], [nan]),
        ("FloorMod", (-1e-20, 3), [3], [0]),
        ("Maximum", (1, nan), [nan], [1]),
        ("Minimum", (0.0, -0.0), [0.0, -0.0], [2**-149]),
        ("ClipByValue", (1, nan, 2), [nan], [1]),
        ("Pow", (-inf, 0.5), [inf], [nan]),
        ("Pow", (1, nan), [1], [nan, 1 + 2**-23]),
        ("Pow", (nan, 0), [1], [nan]),
        ("Pow", (-2, 0.5), [nan], [2**0.5]),
        ("Pow", (-0.0, -3), [-inf], [inf]),
        ("Pow", (2, -140), [2**-140], [2**-141]),
        ("Atan2", (-0.0, -1), [-math.pi], [math.pi]),
        ("Lerp", (1, 1e30, 0), [1], [0]),
        ("Lerp", (0, inf, 0.75), [inf, nan], [0]),
        # The product is a tie, and in a fused multiply-add the tiny term breaks it.
        ("Addcmul", (2**-140, 1 + 2**-12, 1 + 2**-12, 1), [1 + 2**-11, 1 + 2**-11 + 2**-23], [1]),
    ],
)
def test_edges(op, inputs, right, wrong):
    result = expected(op, "float32", *inputs)
    assert all(accepts(result, y) for y in right)
    assert not any(accepts(result, y) for y in wrong)


def test_an_integer_operand_of_a_float_quotient_may_round_first():
    result = expected("TruncateDiv", ["int32", "float32"], 2**25 - 1, 2**20, out="float32")
    assert [y for y in (30, 31, 31.5, 32, 33) if accepts(result, y)] == [31, 32]
    assert accepts(expected("RealDiv", "bool", [1, 0], [0, 0], out="float32"), [inf, nan])


def test_axpy_truncates_integers_and_is_open_where_they_do_not_fit():
    result = expected("Axpy", "int32", -1, 3, alpha=-0.5)
    assert [y for y in range(-4, 0) if accepts(result, y)] == [-2]
    assert expected("Axpy", "int32", [1, 2**30], 2**30, alpha=1.0).open.tolist() == [False, True]


def test_a_quotient_that_vanishes_may_make_nan_of_an_infinite_scale():
    result, got = expected("Addcdiv", "float32", 1, 1e-30, 1e30, inf), np.array(nan, np.float32)
    comparison = result.compare(got, [got])
    assert (comparison.wrong.size, comparison.open) == (0, 1)


def test_a_flushed_remainder_gains_no_divisor():
    inputs, flushing = (-(2**-125 + 2**-140), 2**-125), Accuracy(flushes=frozenset({"float32"}))
    assert accepts(expected("FloorMod", "float32", *inputs, accuracy=flushing), 0)
    assert not accepts(expected("FloorMod", "float32", *inputs), 0)


def traps(case):
    x1, x2 = case.call.inputs
    return ((x2 == 0) | ((x1 == LEAST) & (x2 == -1))).any()


@pytest.mark.parametrize("op", ["Div", "RealDiv", "FloorDiv", "TruncateDiv", "FloorMod", "Mod"])
def test_no_generated_or_shrunk_case_can_trap(op):
    space = Space(entry_for(op, "int32"))
    cases = [build(space, recipe) for recipe in small_recipes(op)]
    assert not any(map(traps, cases))
    assert any((s.call.inputs[0] == LEAST).any() for s in cases)
    tried = []

    def fails(case):
        tried.append(case)
        return () if (case.call.inputs[0] == LEAST).any() else None

    start = next(s for s in cases if s.expected[0].values.size > 1 and fails(s) == ())
    best = shrink(space, STANDARD, start, (), fails, time.monotonic() + 600)
    assert [x.item() for x in best.call.inputs] == [LEAST, 1]
    assert not any(map(traps, tried))


def test_a_repair_that_a_zero_stride_cannot_hold_gives_up_the_stride():
    space = Space(entry_for("Div", "int32"))
    recipe = replace(small_recipes("Div")[0], shape=(2,), chosen=(), aim=None)
    recipe = replace(recipe, strides=(Strides.BROADCAST, Strides.CONTIGUOUS))
    form = build(space, recipe).form

    def case_for(divisors):
        arrays = {(0, 0): np.full(2, LEAST, np.int32), (1, 0): np.array(divisors, np.int32)}
        return assemble(space, recipe, form, arrays, STANDARD)

    assert case_for([3, 2]).layouts[0].strides == (0,)
    repaired = case_for([3, -1])
    assert repaired.layouts[0] is None
    assert repaired.call.inputs[0].tolist() == [LEAST, LEAST + 1]
