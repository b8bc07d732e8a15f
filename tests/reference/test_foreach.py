"""The Foreach operators and ApplyAdamWV2, against PyTorch in float64 and values worked by hand."""

import math
import re
from decimal import ROUND_HALF_UP, Decimal
from functools import cache

import numpy as np
import pytest
import torch
from inprocess import main_dtype
from oracles import evaluate, wrong
from torch.optim.adam import _single_tensor_adam

from opcert.reference.catalogue import catalogue
from opcert.reference.registry import operators
from opcert.specs.call import grouped
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

NAN, INF = math.nan, math.inf
ADAM, UNSCALE = "ApplyAdamWV2", "ForeachNonFiniteCheckAndUnscale"
ENTRIES = {
    (entry.op, main_dtype(entry)): entry
    for entry in catalogue().entries
    if entry.op.startswith("Foreach") or entry.op == ADAM
}
#: One dtype for each operator that has a result for each element.
ELEMENTWISE = {op: dtype for op, dtype in ENTRIES if op not in (ADAM, UNSCALE, "ForeachNorm")}


def round_off(x, mode):
    def half_away(value):
        return float(Decimal(value).to_integral_value(ROUND_HALF_UP))

    if mode == 4:
        return x.clone().apply_(half_away)
    return {1: torch.round, 2: torch.floor, 3: torch.ceil, 5: torch.trunc}[int(mode)](x)


#: By the first word of an operator's name. The others are PyTorch's functions of that name.
FORMULAS = {
    "add": lambda x1, x2, alpha=1: x1 + alpha * x2,
    "sub": lambda x1, x2, alpha=1: x1 - alpha * x2,
    "addcmul": lambda x1, x2, x3, scalar: x1 + scalar * x2 * x3,
    "addcdiv": lambda x1, x2, x3, scalar: x1 + scalar * x2 / x3,
    "binaryop": lambda *x, op_code: (torch.add, torch.sub, torch.mul, torch.div)[op_code](*x),
    "pow": lambda *x: torch.pow(*(one.contiguous() for one in torch.broadcast_tensors(*x))),
    "copy": torch.clone,
    "zero": torch.zeros_like,
    "roundoffnumber": round_off,
}


def per_tensor(op, arguments, attrs):
    """The results for lists and scalars of NumPy arrays, in float64 or int64."""
    name = re.sub("Foreach|Scalar|List|Inplace|AndTensor", "", op).lower()
    formula = FORMULAS.get(name) or getattr(torch, name)

    def operand(argument, k):
        x = argument[k] if isinstance(argument, list) else argument.flat[k % argument.size]
        return torch.tensor(x.astype(np.int64 if x.dtype.kind == "i" else float))

    count = len(next(own for own in arguments if isinstance(own, list)))
    return [formula(*(operand(own, k) for own in arguments), **attrs).numpy() for k in range(count)]


@cache
def space_of(op, dtype):
    return Space(ENTRIES[op, dtype])


def expected(op, dtype, *values, **attrs):
    """A dynamic input is given as a list of its tensors."""
    space, inputs, counts = space_of(op, dtype), [], []
    for spec, own in zip(space.entry.inputs, values, strict=True):
        inputs += [np.array(x, DTYPES[spec.dtype]) for x in (own if spec.dynamic else [own])]
        counts.append(len(own) if spec.dynamic else 1)
    return evaluate(space.entry, inputs, counts, space.defaults | attrs)


def small_cases(op, dtype, count=None):
    """About so many of the small smoke cases, or else all of them."""
    space = space_of(op, dtype)
    recipes = [r for r in recipes_for(space, Level.SMOKE) if math.prod(r.shape) < 300]
    count = count or len(recipes)
    cases = [build(space, recipe) for recipe in recipes[:: max(len(recipes) // count, 1)]]
    assert len(cases) >= count
    return [
        (case, grouped(case.call.entry.inputs, case.counts, case.call.inputs)) for case in cases
    ]


def test_the_catalogue_has_every_foreach_operator():
    declared = {op for op in operators() if op.startswith("Foreach")}
    assert declared | {ADAM} == {op for op, _ in ENTRIES}


@pytest.mark.parametrize(("op", "dtype"), ELEMENTWISE.items())
@pytest.mark.parametrize("longest", [5, 500], ids=["joined", "apart"])
def test_each_tensor_gets_its_own_result_and_near_misses_are_rejected(op, dtype, longest):
    """The reference joins small tensors, and takes large ones in turn."""
    rng, shapes = np.random.default_rng(0), [(2, 3), (3, 0), (), (longest,)]
    floats = "float" in dtype

    def values(shape, spec):
        own = rng.uniform(0.1, 0.9, shape) if "float" in spec.dtype else rng.integers(1, 6, shape)
        return np.array(own).astype(DTYPES[spec.dtype])

    arguments = [
        [values(shape, spec) for shape in shapes]
        if spec.dynamic
        else values(len(shapes) if spec.name == "scalars" else 1, spec)
        for spec in ENTRIES[op, dtype].inputs
    ]
    results = per_tensor(op, arguments, space_of(op, dtype).defaults)
    for right, y in zip(expected(op, dtype, *arguments), results, strict=True):
        error = 2.0 ** (-15 if right.dtype.itemsize == 4 else -6) * (1 + abs(y)) if floats else 1
        assert y.shape == right.shape and wrong(right, y) == []
        assert len(wrong(right, y + error)) == len(wrong(right, y - error)) == y.size


@pytest.mark.parametrize(
    "name",
    ["Cosh", "Sinh", "Erfc", "Sigmoid", "Log10", "Copy", "RoundOffNumber", "BinaryOp", "MulList",
     "DivScalarList", "SubScalarList", "PowScalarAndTensor", "AddListInplace", "AddcmulList"],
)  # fmt: skip
def test_generated_cases_accept_float64(name):
    op = f"Foreach{name}"
    for case, arguments in small_cases(op, ELEMENTWISE[op], 12):
        assert 0 < max(case.counts) <= 256
        with np.errstate(invalid="ignore"):
            results = per_tensor(op, arguments, case.call.attrs)
        for right, y in zip(case.expected, results, strict=True):
            assert y.shape == right.shape and wrong(right, y) == []


@pytest.mark.parametrize("code", range(4))
def test_each_op_code_has_one_meaning(code):
    (right,) = expected("ForeachBinaryOp", "float32", [[6] * 4], [[2] * 4], op_code=code)
    assert wrong(right, [8, 4, 12, 3]) == [other for other in range(4) if other != code]


def test_each_round_mode_has_one_meaning():
    x = [-2.5, -0.75, 0.49999997, 0.5, 1.5, 2.0**23 + 1]
    results = [[-2, -1, 0, 0, 2], [-3, -1, 0, 0, 1], [-2, 0, 1, 1, 2], [-3, -1, 0, 1, 2],
               [-2, 0, 0, 0, 1]]  # fmt: skip
    for mode, own in enumerate(results, 1):
        (right,) = expected("ForeachRoundOffNumber", "float32", [x], [mode])
        assert [y for y in results if not wrong(right, [*y, x[-1]])] == [own]


def test_a_narrow_product_may_wrap_or_saturate_and_a_negation_must_wrap():
    (right,) = expected("ForeachMulList", "int8", [[100, -100]], [[3, 3]])
    assert wrong(right, [44, -44]) == wrong(right, [127, -128]) == []
    assert wrong(right, [100, -127]) == [0, 1]
    (right,) = expected("ForeachNeg", "int8", [[-128]])
    assert wrong(right, [-128]) == [] and wrong(right, [127]) == [0]


def test_generated_norms_accept_float64():
    orders = set()
    for case, (tensors, order) in small_cases("ForeachNorm", "float16"):
        orders.add(order.item())
        for right, x in zip(case.expected, tensors, strict=True):
            y = torch.linalg.vector_norm(torch.tensor(x).double(), order.item())
            assert right.shape == (1,) and wrong(right, y.numpy()) == []
    assert orders == {1, 2}


def test_a_norm_is_of_one_tensor():
    for order, first in (1, 7), (2, 5):
        rights = expected("ForeachNorm", "float32", [[3, -4], [], [[-12]]], [order])
        for right, y in zip(rights, [first, 0, 12], strict=True):
            assert wrong(right, y) == [] and wrong(right, y + 1e-5) == [0]


def test_generated_unscalings_agree_with_pytorch():
    flags = set()
    for case, arguments in small_cases(UNSCALE, "float32"):
        tensors, found, scale = [torch.tensor(x) for x in arguments[0]], *arguments[1:]
        flag = torch.tensor(found)
        torch._amp_foreach_non_finite_check_and_unscale_(tensors, flag, torch.tensor(scale))
        flags.add((found.item(), flag.item()))
        for right, y in zip(case.expected, [*tensors, flag], strict=True):
            assert wrong(right, y.numpy()) == []
        assert wrong(case.expected[-1], 1 - flag.numpy()) == [0]
    assert flags == {(0, 0), (0, 1), (1, 1)}


def test_an_overflow_in_unscaling_does_not_set_the_flag():
    y, flag = expected(UNSCALE, "float16", [[60000]], [0], [2])
    assert wrong(y, INF) == wrong(flag, 0) == [] and wrong(flag, 1) == [0]


def adam_w(inputs, **attrs):
    """What torch.optim.AdamW runs. That class would first spend seconds on imports."""
    var, m, v, grad, step, most = (x if x is None else torch.tensor(np.float64(x)) for x in inputs)
    off = dict.fromkeys(["capturable", "differentiable", "has_complex"], False)
    state = [var], [grad], [m], [v], [most], [step[0]]
    _single_tensor_adam(*state, None, None, decoupled_weight_decay=True, **off, **attrs)
    return [y.numpy() for y in (var, m, v, most) if y is not None]


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_generated_steps_of_adam_accept_float64(dtype):
    modes = set()
    for case, inputs in small_cases(ADAM, dtype, 30):
        (_, _, v, _, step, most), attrs = inputs, case.call.attrs
        with np.errstate(invalid="ignore"):
            assert not (v < 0).any() and step.item() in range(2**24)
            assert all(0 < attrs[name] < 1 for name in ("lr", "beta1", "beta2", "weight_decay"))
            results = adam_w(inputs, **attrs)
        modes |= {("amsgrad", attrs["amsgrad"], most is None), ("maximize", attrs["maximize"])}
        for right, y in zip(case.expected, results, strict=True):
            assert wrong(right, y) == [], attrs
    assert len(modes) >= 4 and ("amsgrad", True, True) not in modes


@pytest.mark.parametrize("step", [0, 9, 999])
def test_adam_rejects_another_step_or_attribute(step):
    inputs = [[0.01], [0.5], [0.25], [-0.75], [step], [0.5]]
    attrs = {"lr": 2**-4, "beta1": 0.875, "beta2": 1 - 2**-9, "weight_decay": 0.25, "eps": 0.5}
    attrs |= {"amsgrad": True, "maximize": False}
    var = expected(ADAM, "float32", *inputs, **attrs)[0]
    assert wrong(var, adam_w(inputs, **attrs)[0]) == []
    assert wrong(var, adam_w([*inputs[:4], [step + 20], inputs[5]], **attrs)[0]) == [0]
    for name, value in attrs.items():
        other = not value if isinstance(value, bool) else value * 0.9
        assert wrong(var, adam_w(inputs, **attrs | {name: other})[0]) == [0], name
