"""The unary operators against mpmath, fractions and Python's own numbers."""

import math
from fractions import Fraction
from itertools import product

import mpmath as mp
import numpy as np
import pytest
from oracles import evaluate

from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.arithmetic.erf import error_function
from opcert.reference.operators.shared.cann import CODES
from opcert.reference.registry import operators
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES, bits, is_float, limits
from opcert.specs.entry import AttrSpec, Entry, TensorSpec
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space, why_untestable

FLOATS = ["float16", "bfloat16", "float32"]
NAN, INF = math.nan, math.inf
PLAIN_LOG = {"base": -1.0, "scale": 1.0, "shift": 0.0}

pytestmark = pytest.mark.filterwarnings("ignore:invalid value encountered in cast")


@pytest.fixture(autouse=True)
def many_digits():
    with mp.workprec(300):
        yield


def entry(op, dtype, out=None):
    attrs = tuple(map(AttrSpec, operators()[op].domain.attrs))
    return Entry(op, op, (TensorSpec("x", dtype),), (TensorSpec("y", out or dtype),), attrs)


def expected(op, x, dtype, out=None, profile="standard", **attrs):
    inputs = [np.asarray(x, DTYPES[dtype])]
    if op == "Cast":
        attrs["dst_type"] = CODES[out]
    return evaluate(entry(op, dtype, out), inputs, [1], attrs, Accuracy(Profile(profile)))[0]


def rejected(right, got):
    got = np.asarray(got, right.dtype)
    return right.compare(got, [got]).wrong.tolist()


def samples(op, dtype, out=None, count=250):
    """Attributes, and distinct values that the smoke level tries with them."""
    space, rng = Space(entry(op, dtype, out)), np.random.default_rng(0)
    recipes = [r for r in recipes_for(space, Level.SMOKE) if 30 < math.prod(r.shape) < 3000]
    groups = {}
    for recipe in recipes[::3]:
        call = build(space, recipe).call
        groups.setdefault(tuple(call.attrs.items()), []).append(call.inputs[0].ravel())
    for attrs, arrays in groups.items():
        distinct = np.unique(bits(np.concatenate(arrays)))
        yield dict(attrs), rng.permutation(distinct)[: count // len(groups)].view(DTYPES[dtype])


def numbers(array):
    return (array.astype(float) if is_float(array.dtype) else array).tolist()


def nearest(value, dtype):
    """A Python number or an mpf, rounded once to nearest even, in exact arithmetic."""
    if not mp.isfinite(value) or value == 0:
        return float(value)
    info, (_, exponent) = limits(DTYPES[dtype]), mp.frexp(value)
    step = max(mp.ldexp(1, exponent - info.digits), mp.mpf(info.least))
    result = mp.nint(value / step) * step
    return float(result) if abs(result) <= info.max else math.copysign(INF, mp.sign(value))


def real(function, x):
    result = function(mp.mpf(x))
    return result if isinstance(result, mp.mpf) else mp.nan


#: Each function, and its budget in OpenCL's table.
FUNCTIONS = {
    "Acos": (mp.acos, 4),
    "Asin": (mp.asin, 4),
    "Atan": (mp.atan, 5),
    "Ceil": (mp.ceil, 0),
    "Cos": (mp.cos, 4),
    "Erf": (mp.erf, 16),
    "Expm1": (mp.expm1, 3),
    "Floor": (mp.floor, 0),
    "Log": (mp.log, 3),
    "Log1p": (mp.log1p, 2),
    "Reciprocal": (lambda x: 1 / x, 2.5),
    "Rint": (mp.nint, 0),
    "Rsqrt": (lambda x: 1 / mp.sqrt(x), 2),
    "Sign": (mp.sign, 0),
    "Sin": (mp.sin, 4),
    "Sqrt": (mp.sqrt, 3),
    "Tan": (mp.tan, 5),
    "Tanh": (mp.tanh, 5),
    "Trunc": (lambda x: mp.mpf(int(x)), 0),
    "Abs": (abs, 0),
    "Neg": (lambda x: -x, 0),
    "Square": (lambda x: x * x, 0),
    "Sinc": (mp.sincpi, None),
}


@pytest.mark.parametrize("op", FUNCTIONS)
@pytest.mark.parametrize("dtype", FLOATS)
def test_functions_are_correctly_rounded(op, dtype):
    x = np.concatenate([x for _, x in samples(op, dtype)])
    x = [v for v in numbers(x) if v and math.isfinite(v)]
    right = expected(op, x, dtype, **(PLAIN_LOG if op == "Log" else {}))
    assert len(x) > 100
    oracle = [nearest(real(FUNCTIONS[op][0], v), dtype) for v in x]
    np.testing.assert_array_equal(numbers(right.values), oracle)


@pytest.mark.parametrize("op", [op for op, (_, ulps) in FUNCTIONS.items() if ulps is not None])
@pytest.mark.parametrize("side", [1, -1])
def test_the_budget_is_accepted_and_no_more(op, side):
    function, ulps = FUNCTIONS[op]
    x = np.float32([0.3, 0.45, 0.77])
    right = expected(op, x, "float32", **(PLAIN_LOG if op == "Log" else {}))
    exact = np.array([float(function(mp.mpf(v))) for v in x.tolist()])
    ulp = np.spacing(abs(exact).astype(np.float32)).astype(float)
    assert rejected(right, exact + side * ulps * ulp) == []
    assert rejected(right, exact + side * (ulps + 1) * ulp) == [0, 1, 2]


@pytest.mark.parametrize(
    ("op", "results"),
    {
        "Sqrt": [0, 0, INF, NAN],
        "Rsqrt": [INF, -INF, 0, NAN],
        "Reciprocal": [INF, -INF, 0, 0],
        "Log": [-INF, -INF, INF, NAN],
        "Log1p": [0, 0, INF, NAN],
        "Expm1": [0, 0, INF, -1],
        "Sin": [0, 0, NAN, NAN],
        "Tan": [0, 0, NAN, NAN],
        "Cos": [1, 1, NAN, NAN],
        "Sinc": [1, 1, NAN, NAN],
        "Tanh": [0, 0, 1, -1],
        "Erf": [0, 0, 1, -1],
        "Asin": [0, 0, NAN, NAN],
        "Atan": [0, 0, math.pi / 2, -math.pi / 2],
        "Rint": [0, 0, INF, -INF],
    }.items(),
)
def test_zeros_infinities_and_nan(op, results):
    attrs = PLAIN_LOG if op == "Log" else {}
    right = expected(op, [0.0, -0.0, INF, -INF, NAN], "float32", **attrs)
    results = np.float32([*results, NAN])
    np.testing.assert_array_equal(right.values, results)
    # A zero, an infinity or a NaN has no budget.
    moved = np.nan_to_num(np.where(results == 0, 2.0**-149, results))
    assert rejected(right, moved) == np.flatnonzero(moved != results).tolist()


def test_erf_is_accurate_to_double():
    rng = np.random.default_rng(0)
    between_nodes = (np.arange(0, 1800, 7) + 0.5) / 256
    x = np.concatenate([between_nodes, rng.uniform(-8, 8, 300), 2 ** rng.uniform(-900, 0, 100)])
    errors = [abs(y / mp.erf(v) - 1) for v, y in zip(x, error_function(x).tolist(), strict=True)]
    assert max(errors) < 2.0**-51


def test_sinc_allows_for_its_angle_but_little_more():
    right = expected("Sinc", [1.0, 1000.0, 0.5, 2e38], "float32")
    assert rejected(right, [1e-7, -1e-7, 2 / math.pi * (1 + 5e-7), NAN]) == []
    assert rejected(right, [2e-7, -2e-7, 2 / math.pi * (1 + 2e-6), NAN]) == [0, 1, 2]


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_with_attributes(dtype):
    tried = 0
    for attrs, x in samples("Log", dtype, count=900):
        base, scale, shift = attrs.values()
        divisor = 1 if base == -1 else mp.log(base)
        logs = [real(mp.log, mp.mpf(v) * scale + shift) / divisor for v in numbers(x)]
        right, oracle = expected("Log", x, dtype, **attrs), [nearest(y, dtype) for y in logs]
        assert rejected(right, oracle) == []
        np.testing.assert_allclose(right.real.value, list(map(float, logs)), rtol=1e-12, atol=1e-15)
        tried += x.size
    assert tried > 500


def test_log_is_open_only_where_its_argument_is_in_doubt():
    attrs = {"base": 2.0, "scale": 2.0**100, "shift": 0.0}
    right = expected("Log", [2.0**28, -(2.0**28), 2.0**27], "float32", **attrs)
    assert rejected(right, [INF, NAN, 127]) == []
    assert rejected(right, [0, 0, 127.001]) == [1, 2]


PREDICATES = {
    "IsFinite": math.isfinite,
    "IsInf": math.isinf,
    "IsNan": math.isnan,
    "IsNegInf": lambda x: x == -INF,
    "IsPosInf": lambda x: x == INF,
    "Signbit": lambda x: math.copysign(1, x) < 0,
}


@pytest.mark.parametrize("op", PREDICATES)
@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
def test_predicates_on_every_pattern(op, dtype):
    x = np.arange(1 << 16, dtype=np.uint16).view(DTYPES[dtype])
    assert expected(op, x, dtype, "bool").values.tolist() == list(map(PREDICATES[op], numbers(x)))


def test_signbit_is_open_for_negative_nan_alone():
    right = expected("Signbit", [-NAN, NAN, -0.0], "double", "bool")
    assert rejected(right, [False, True, False]) == [1, 2]


def wrapped(value, dtype):
    info = np.iinfo(dtype)
    return (value - info.min) % (1 << info.bits) + info.min


INTEGER_FUNCTIONS = {
    "Abs": abs,
    "Neg": lambda x: -x,
    "Sign": lambda x: (x > 0) - (x < 0),
    "Square": lambda x: x * x,
    "Trunc": lambda x: x,
    "Invert": lambda x: -1 - x,
    "OnesLike": lambda x: 1,
    "ZerosLike": lambda x: 0,
}


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "int64", "uint64"])
def test_integers_wrap(dtype):
    ((_, x),) = samples("Square", dtype)
    x = [*x.tolist(), np.iinfo(dtype).min, np.iinfo(dtype).max]
    for op, function in INTEGER_FUNCTIONS.items():
        assert expected(op, x, dtype).values.tolist() == [wrapped(function(v), dtype) for v in x]
    assert expected("Signbit", x, dtype, "bool").values.tolist() == [v < 0 for v in x]


def test_constants_and_logical_not():
    assert expected("LogicalNot", [True, False], "bool").values.tolist() == [False, True]
    assert numbers(expected("OnesLike", [NAN, -INF], "bfloat16").values) == [1, 1]
    assert rejected(expected("ZerosLike", [NAN, -1], "float32"), [0.0, -0.0]) == [1]


@pytest.mark.parametrize("dtype", FLOATS)
def test_nan_to_num(dtype):
    for attrs, x in samples("NanToNum", dtype):
        x = [*numbers(x), NAN, INF, -INF]
        names = {"nan": "nan", "inf": "posinf", "-inf": "neginf"}
        oracle = [nearest(attrs.get(names.get(str(v)), v), dtype) for v in x]
        assert numbers(expected("NanToNum", x, dtype, **attrs).values) == oracle


STEPS = {"Adds": lambda x, value: x + value, "Muls": lambda x, value: x * value}


@pytest.mark.parametrize(("op", "dtype"), list(product(STEPS, FLOATS)))
def test_scalar_arithmetic_on_floats(op, dtype):
    for attrs, x in samples(op, dtype):
        exact = [STEPS[op](mp.mpf(v), attrs["value"]) for v in numbers(x)]
        right = expected(op, x, dtype, **attrs)
        assert rejected(right, [nearest(y, dtype) for y in exact]) == []
        assert rejected(right, [nearest(nearest(y, "float32"), dtype) for y in exact]) == []


def test_only_the_relaxed_profile_lets_the_scalar_round():
    value = float(np.float32(0.1))
    got = [-0.09375 + nearest(value, "bfloat16")]
    assert rejected(expected("Adds", [-0.09375], "bfloat16", value=value), got) == [0]
    relaxed = expected("Adds", [-0.09375], "bfloat16", profile="relaxed", value=value)
    assert rejected(relaxed, got) == []


@pytest.mark.parametrize(("op", "dtype"), list(product(STEPS, ["int16", "int32", "int64"])))
def test_scalar_arithmetic_on_integers(op, dtype):
    for attrs, x in samples(op, dtype, count=600):
        value, right = attrs["value"], expected(op, x, dtype, **attrs)
        exact = [int(STEPS[op](v, Fraction(value))) for v in x.tolist()]
        single = [
            nearest(STEPS[op](mp.mpf(nearest(v, "float32")), value), "float32") for v in x.tolist()
        ]
        single = [int(min(max(y, -(2.0**128)), 2.0**128)) for y in single]  # infinity fits nowhere
        for results in (exact, single):
            fitted = [wrapped(y, dtype) for y in results]
            assert rejected(right, fitted) == []
            assert all(right.open[i] for i, y in enumerate(results) if y != fitted[i])


def test_integer_results_are_truncated():
    x = [3, -3, 2**24 - 1, 2**30 + 1]
    right = expected("Adds", x, "int32", value=0.0)
    assert rejected(right, [4, -4, 2**24, 2**30 + 128]) == [0, 1, 2, 3]
    assert rejected(expected("Muls", [3, -3], "int32", value=1.25), [4, -4]) == [0, 1]
    assert rejected(expected("Muls", [3, 1], "int64", value=1.25), [4, 2]) == [1]


def converted(value, source, target):
    """Cast, for one Python number. None where it is open."""
    if target == "bool":
        return value != 0
    if is_float(DTYPES[target]):
        result = math.copysign(nearest(mp.mpf(value), target), value)
        return NAN if target == "float8_e4m3fn" and math.isinf(result) else result
    if isinstance(value, int):
        return wrapped(value, target)
    if math.isinf(value):
        saturates = (source, target) == ("float16", "int16")
        return (32767 if value > 0 else -32768) if saturates else None
    whole = 0 if math.isnan(value) else int(value)
    return whole if whole == wrapped(whole, target) else None


def cast_inputs(source, target):
    """The target's landmarks and ties, random bits, and the neighbours of each."""
    dtype, rng, cast = DTYPES[source], np.random.default_rng(0), operators()["Cast"]
    if source == "bool":
        return np.array([False, True])
    ties = cast.hints.aims["ties"](rng, np.zeros(30), CODES[target])[0]
    with np.errstate(all="ignore"):
        marks = np.array([*cast.hints.landmarks(dtype, CODES[target]), *ties, NAN, INF, -INF])
        patterns = bits(np.append(marks.astype(dtype), np.frombuffer(rng.bytes(64), dtype)))
    return np.unique([patterns - 1, patterns, patterns + 1]).view(dtype)


@pytest.mark.parametrize("source", CODES)
def test_cast_between_all_dtypes(source):
    for target in CODES:
        x = cast_inputs(source, target)
        right = expected("Cast", x, source, target)
        open = np.broadcast_to(False if right.open is None else right.open, x.shape)
        found = [None if o else y for y, o in zip(numbers(right.values), open, strict=True)]
        np.testing.assert_equal(found, [converted(v, source, target) for v in numbers(x)], target)


def test_cast_of_int64_does_not_round_through_double():
    past_a_tie = 2**60 + 2**36 + 1
    right = expected("Cast", [past_a_tie, -past_a_tie], "int64", "float32")
    assert rejected(right, [2.0**60 + 2.0**37, -(2.0**60 + 2.0**37)]) == []
    assert rejected(right, [2.0**60, -(2.0**60)]) == [0, 1]


def test_cast_may_round_through_float32_but_ties_go_to_even():
    right = expected("Cast", [1 + 2**-8 + 2**-40, 1 + 2**-8], "double", "bfloat16")
    assert rejected(right, [1, 1]) == []
    assert rejected(right, [1 + 2**-7, 1 + 2**-7]) == [1]


def test_float8_overflow():
    right = expected("Cast", [464, 465, -INF, NAN], "float32", "float8_e4m3fn")
    assert rejected(right, [448, NAN, NAN, NAN]) == rejected(right, [448, 448, -448, NAN]) == []
    assert rejected(right, [NAN, 416, 448, 448]) == [0, 1, 2, 3]
    right = expected("Cast", [61439, 61440], "float32", "float8_e5m2")
    assert rejected(right, [57344, 57344]) == [1]


def test_cast_refuses_a_dst_type_that_is_not_its_output():
    def selecting(code):
        tensors = (TensorSpec("x", "int8"),), (TensorSpec("y", "float16"),)
        return Entry("Cast", "Cast", *tensors, (AttrSpec("dst_type", code, selects=True),))

    assert why_untestable(selecting(1)) is None
    assert "dst_type 0 is not the output's dtype" in why_untestable(selecting(0))


@pytest.mark.parametrize(
    "subject",
    [
        ("Cast", "float16", "uint8"),
        ("Cast", "float16", "int64"),
        ("Cast", "bfloat16", "int8"),
        ("Adds", "int16", None),
        ("Muls", "int16", None),
    ],
)
def test_integers_that_do_not_fit_are_tried_but_rare(subject):
    space = Space(entry(*subject))
    outputs = [build(space, recipe).expected[0] for recipe in recipes_for(space, Level.SMOKE)]
    share = sum(int(y.open.sum()) for y in outputs) / sum(y.values.size for y in outputs)
    assert 0 < share < 0.05


def test_the_sign_of_nan_is_zero_or_nan():
    right = expected("Sign", [NAN, NAN, NAN, INF, -0.0], "float32")
    assert rejected(right, [0, NAN, 1, 1, -1]) == [2, 4]


@pytest.mark.parametrize(("op", "function"), [("Sin", np.sin), ("Cos", np.cos), ("Tan", np.tan)])
def test_a_fast_wave_may_have_an_absolute_error_only_if_that_is_allowed(op, function):
    x = np.array([1.56 if op == "Cos" else 3.1], np.float32)
    spec = (TensorSpec("x", "float32"),)
    fast = Accuracy(allowances=frozenset([Allowance.FAST_FUNCTIONS]))

    def passes(error, accuracy):
        (right,) = evaluate(Entry(op, op, spec, spec, ()), [x], [1], {}, accuracy)
        return not right.compare(function(x) + np.float32(error), ()).wrong.size

    assert passes(2**-22, fast)
    assert not passes(2**-22, Accuracy())
    assert not passes(2**-19, fast)
