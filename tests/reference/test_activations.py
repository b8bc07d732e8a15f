"""The activations against PyTorch in float64, and their gradients against its autograd."""

import math
from functools import cache, partial

import numpy as np
import pytest
import torch
from inprocess import main_dtype
from oracles import evaluate, wrong
from torch.nn import functional

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import operators
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

NAN, INF = math.nan, math.inf
FINITE = Accuracy().allowing([Allowance.FINITE_INPUTS], ())
aten = torch.ops.aten


def softplus(x):
    return functional.softplus(x, threshold=50)


def sigmoid(x):
    """Unlike that of torch.sigmoid, its derivative does not cancel."""
    return functional.logsigmoid(x).exp()


def swish(x, scale=1):
    return x * sigmoid(scale * x)


def gelu(x, approximate="tanh"):
    if approximate == "none":
        return x * torch.special.erfc(-x / math.sqrt(2)) / 2
    return x * sigmoid(2 * math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))


def elu(x, alpha, scale, input_scale):
    return aten.elu(x, alpha, scale, input_scale)


def hard_sigmoid(x, alpha, beta):
    return functional.hardtanh(alpha * x + beta, 0, 1)


def glu(x, dim):
    return x.chunk(2, dim)[0] * sigmoid(x.chunk(2, dim)[1])


def swi_glu(x, dim):
    return swish(x.chunk(2, dim)[0]) * x.chunk(2, dim)[1]


def ge_glu(x, dim, approximate, activate_left, saved=None):
    """A saved gelu takes the place of its value, and leaves its derivative."""
    left, right = x.chunk(2, dim)
    gate = gelu(left if activate_left else right, "tanh" if approximate else "none")
    gate = gate if saved is None else gate - gate.detach() + saved
    return gate * (right if activate_left else left), gate


def gradient(forward, dy, x, *unread, **attrs):
    x = x.clone().requires_grad_()
    return torch.autograd.grad((forward(x, **attrs) * dy).sum(), x)[0]


def elementwise_gradient(forward):
    return lambda *inputs, **attrs: gradient(forward, *torch.broadcast_tensors(*inputs), **attrs)


def elu_gradient(dy, x, is_result, **attrs):
    if is_result:
        return aten.elu_backward(dy, attrs["alpha"], attrs["scale"], attrs["input_scale"], True, x)
    return gradient(elu, dy, x, **attrs)


def mish_gradient(dy, x, saved):
    if saved is None:
        return gradient(FORWARD["Mish"], dy, x)
    return dy * saved + gradient(softplus, aten.tanh_backward(dy * x, saved), x)


def ge_glu_gradient(dy, x, saved, **attrs):
    return gradient(lambda x: ge_glu(x, **attrs, saved=saved)[0], dy, x)


FORWARD = {
    "Relu": functional.relu,
    "LeakyRelu": functional.leaky_relu,
    "Elu": elu,
    "Sigmoid": torch.sigmoid,
    "HardSigmoid": hard_sigmoid,
    "HardSwish": functional.hardswish,
    "Swish": swish,
    "Mish": lambda x: x * softplus(x).tanh(),
    "Softplus": softplus,
    "Gelu": gelu,
    "GeluV2": gelu,
    "FastGelu": partial(swish, scale=1.702),
    "GLU": functional.glu,
    "SwiGlu": swi_glu,
    "GeGluV2": ge_glu,
}
DIFFERENTIATED = {
    **{f"{op}Grad": FORWARD[op] for op in ("Relu", "LeakyRelu", "HardSigmoid", "Swish")},
    **{f"{op}Grad": FORWARD[op] for op in ("Softplus", "Gelu", "FastGelu")},
    "HardSwishGrad": lambda x: torch.where(x.abs() <= 3, x * (x + 3) / 6, x.relu()),
    "HardSwishGradV2": lambda x: x * functional.relu6(x + 3) / 6,
    "SiluGrad": functional.silu,
    "GeluGradV2": gelu,
}
ORACLES = {
    **FORWARD,
    **{op: elementwise_gradient(forward) for op, forward in DIFFERENTIATED.items()},
    "SigmoidGrad": lambda y, dy: aten.sigmoid_backward(dy, y),
    "EluGrad": lambda dy, y: aten.elu_backward(dy, 1, 1, 1, True, y),
    "EluGradV2": elu_gradient,
    "MishGrad": mish_gradient,
    "GLUGrad": partial(gradient, glu),
    "SwiGluGrad": partial(gradient, swi_glu),
    "GeGluGradV2": ge_glu_gradient,
}


@cache
def entries():
    return {(entry.op, main_dtype(entry)): entry for entry in catalogue().entries}


@cache
def space_of(op, dtype):
    return Space(entries()[op, dtype])


def expected(op, *values, dtype="float32", **attrs):
    """The first output. Inputs past those that are given are left out."""
    space, inputs = space_of(op, dtype), [np.array(own, DTYPES[dtype]) for own in values]
    absent = range(len(inputs), len(space.entry.inputs))
    inputs += [None] * len(absent)
    entry = space.entry.without(absent, ())
    return evaluate(entry, inputs, [1] * len(inputs), space.defaults | attrs)[0]


def in_double(op, inputs, attrs):
    results = ORACLES[op](
        *(x if x is None else torch.tensor(np.float64(x)) for x in inputs), **attrs
    )
    return [y.numpy() for y in (results if isinstance(results, tuple) else [results])]


def small_cases(op):
    """Some small smoke cases, among which is each listed value of an attribute, and each aim."""
    space, chosen = space_of(op, "float32"), {}
    recipes = [r for r in recipes_for(space, Level.SMOKE) if 0 < math.prod(r.shape) < 1100]
    for k, recipe in sorted(enumerate(recipes), key=lambda pair: math.prod(pair[1].shape)):
        answers = [(name, repr(answer)) for name, answer in recipe.answers.items()]
        for key in k % 6, recipe.aim, *recipe.attrs.items(), *answers[:2]:
            chosen[key] = k
    return [build(space, recipes[k], FINITE) for k in sorted(set(chosen.values()))]


def test_every_activation_has_an_oracle():
    own = {
        op.name for op in operators().values() if ".activations." in op.meaning.function.__module__
    }
    assert own == set(ORACLES)


@pytest.mark.parametrize("op", ORACLES)
def test_generated_cases_accept_float64(op):
    cases = small_cases(op)
    assert len(cases) > 5
    for case in cases:
        results = in_double(op, case.call.inputs, case.call.attrs)
        for right, y in zip(case.expected, results, strict=True):
            assert y.shape == right.shape and wrong(right, y) == [], case.call.attrs


@pytest.mark.parametrize("op", ORACLES)
def test_on_the_bend_the_value_is_exact_and_an_error_of_2_to_the_minus_15_is_rejected(op):
    space, rng = space_of(op, "float32"), np.random.default_rng(0)
    glu_input = "dim" in space.defaults and int("Grad" in op)
    sizes = [32 if "dim" in space.defaults and i == glu_input else 16 for i in range(3)]
    inputs = [np.float32(rng.uniform(0.1, 0.9, n)) for n in sizes[: len(space.entry.inputs)]]
    right, y = expected(op, *inputs), in_double(op, inputs, space.defaults)[0]
    assert right.exact_at(np.arange(y.size)) == pytest.approx(y, rel=1e-7)
    for error in 2.0**-15, -(2.0**-15):
        assert len(wrong(right, y * (1 + error))) == y.size


@pytest.mark.parametrize("approximate", ["none", "tanh"])
def test_gelu_accepts_the_usual_formula_and_not_the_other_form(approximate):
    x = torch.linspace(-12, 12, 481)
    inner = x / math.sqrt(2) if approximate == "none" else 0.7978845608 * (x + 0.044715 * x**3)
    usual = 0.5 * x * (1 + (inner.erf() if approximate == "none" else inner.tanh()))
    other = functional.gelu(x, approximate="tanh" if approximate == "none" else "none")
    right = expected("GeluV2", x.numpy(), approximate=approximate)
    assert wrong(right, usual.numpy()) == [] and len(wrong(right, other.numpy())) > 100


@pytest.mark.parametrize("op", ["Gelu", "Softplus", "Mish"])
def test_a_far_tail_may_be_lost_and_may_not_grow(op):
    x = [-7, -1e4] if op == "Gelu" else [-80, -1e4]
    right = expected(op, x)
    assert wrong(right, [0, 0]) == [] and wrong(right, [1e-12] * 2) == [0, 1]
    assert wrong(right, [-1e-12] * 2) == [0, 1]


def test_a_formula_that_cancels_may_do_so_in_double():
    x = torch.linspace(-40, 0, 2001)
    for op, y in {
        "GeluV2": functional.gelu(x.double()),
        "Gelu": functional.gelu(x.double(), approximate="tanh"),
        "Softplus": (1 + x.double().exp()).log(),
    }.items():
        assert wrong(expected(op, x.numpy()), y.numpy()) == []


def test_a_sigmoid_may_be_zero_only_where_its_exponential_overflows():
    right = expected("Sigmoid", [-88, -89])
    assert wrong(right, np.exp([-88, -89])) == [] and wrong(right, [0, 0]) == [0]


@pytest.mark.parametrize("op", ["HardSwish", "Swish", "Mish", "Gelu", "GeluV2", "FastGelu"])
def test_minus_infinity_gives_nan_or_the_limit(op):
    right = expected(op, [-INF, INF, NAN])
    assert wrong(right, [0, INF, NAN]) == wrong(right, [NAN, INF, NAN]) == []
    assert wrong(right, [-INF, NAN, 0]) == [0, 1, 2]


def test_softplus_does_not_overflow():
    right = expected("Softplus", [100, 3e38])
    assert wrong(right, [100, 3e38]) == [] and wrong(right, [INF, INF]) == [0, 1]


def test_relu_keeps_nan_and_its_gradient_leaves_it_open():
    assert wrong(expected("Relu", [NAN, -INF]), [0, 0]) == [0]
    right = expected("ReluGrad", [INF, 2, 2, 2], [-1, 0, 1e-45, NAN])
    assert wrong(right, [0, 0, 2, 7]) == wrong(right, [NAN, 0, 2, 0]) == []
    assert wrong(right, [INF, 2, 0, 0]) == [0, 1, 2]


def test_the_two_gradients_of_hard_swish_differ_at_the_corners():
    first, second = (expected(op, [2, 2], [-3, 3]) for op in ("HardSwishGrad", "HardSwishGradV2"))
    assert wrong(first, [-1, 3]) == wrong(second, [0, 2]) == []
    assert wrong(first, [0, 2]) == wrong(second, [-1, 3]) == [0, 1]


def test_integers():
    assert expected("Relu", [-128, 0, 127], dtype="int8").values.tolist() == [0, 0, 127]
    big = 2**31 - 1
    assert expected("ReluGrad", [big] * 3, [-1, 0, 1], dtype="int32").values.tolist() == [0, 0, big]
    right = expected("HardSigmoid", [-big, 2, 4, big], dtype="int32")
    assert wrong(right, [0, 0, 1, 1]) == [] and wrong(right, [1, 1, 0, 2]) == [0, 1, 2, 3]


def test_swi_glu_may_store_its_activation_in_its_own_dtype_and_no_other():
    x = np.random.default_rng(0).uniform(-4, 4, 512).astype(np.float16)
    a, b = torch.tensor(x).float().chunk(2)
    right, y = expected("SwiGlu", x, dtype="float16"), functional.silu(a)
    assert ((y * b).half() != y.half() * b.half()).any()
    assert wrong(right, (y * b).numpy()) == wrong(right, (y.half() * b).numpy()) == []
    assert len(wrong(right, (y.bfloat16() * b).numpy())) > 100
