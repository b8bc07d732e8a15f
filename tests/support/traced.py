"""A PyTorch function's bounds, straight from `record` and `evaluate`, and seeded inputs for it."""

import warnings
from typing import NamedTuple

import numpy as np
import torch

from opcert.backends.torch.tensors import to_numpy
from opcert.reference.acceptance.expected import Bounded, Exact, Stepped
from opcert.reference.arithmetic.precision import Precision
from opcert.reference.arithmetic.real import Real
from opcert.reference.tracing.evaluation import evaluate
from opcert.reference.tracing.recorder import record
from opcert.specs.dtypes import is_float, limits

DTYPES = [torch.float32, torch.bfloat16]


class Index(NamedTuple):
    """An input of integers below `size`. Any other input is given by its shape."""

    size: int
    shape: tuple


def floats(rng, shape, dtype, special):
    """With `special`, up to one value in eight is 0, a tie, tiny, huge, infinite or NaN."""
    x = rng.standard_normal(shape)
    if special:
        info = torch.finfo(dtype)
        sizes = [0, 1, 0.5, 3, 20, 100, 1e4, info.tiny, info.tiny / 8, info.max**0.5, info.max]
        pool = rng.choice([*sizes, np.inf, np.nan], 3)
        odd = rng.choice(pool, shape) * rng.choice([-1, 1], shape)
        x = np.where(rng.random(shape) < rng.choice([0.02, 0.125]), odd, x + rng.choice([0, 0, 30]))
    return torch.tensor(x).to(dtype)


def inputs_for(shapes, dtype, seed=0, special=False):
    rng = np.random.default_rng(seed)
    return [
        torch.tensor(rng.integers(one.size, size=one.shape))
        if isinstance(one, Index)
        else floats(rng, one, dtype, special)
        for one in shapes
    ]


def listed(result):
    return [result] if isinstance(result, torch.Tensor) else list(result)


def with_gradients(function):
    """The gradients of its float inputs. The last input is the gradient of its first output."""

    def gradients(*tensors):
        *inputs, incoming = tensors
        leaves = [x.requires_grad_() for x in inputs if x.is_floating_point()]
        return torch.autograd.grad(listed(function(*inputs))[0], leaves, incoming)

    return gradients


def run(function, tensors):
    with warnings.catch_warnings(action="ignore"):
        return [to_numpy(y.detach()) for y in listed(function(*(x.clone() for x in tensors)))]


def graph_of(function, tensors):
    with warnings.catch_warnings(action="ignore"):
        return record(lambda own: listed(function(*own)), [x.clone() for x in tensors])


def expected(function, tensors):
    """What is accepted for each output."""
    graph, arrays = graph_of(function, tensors), list(map(to_numpy, tensors))
    stored = (x.dtype for x in arrays if is_float(x.dtype))
    precision = Precision(storage=min(stored, key=lambda dtype: limits(dtype).digits))
    return bounds_of(graph, arrays, precision)


def bounds_of(graph, arrays, precision):
    with np.errstate(all="ignore"):
        inputs = [Real(x, precision) if is_float(x.dtype) else x for x in arrays]
        values = evaluate(graph, inputs, precision)
        return [_accepting(y, node.dtype) for y, node in zip(values, graph.outputs, strict=True)]


def _accepting(value, dtype):
    if not isinstance(value, Real):
        return Exact(value)
    return Bounded(value, dtype) if is_float(dtype) else Stepped(value, dtype)


def rejected(right, got):
    """The flat indices at which an output is wrong."""
    assert (got.shape, got.dtype) == (right.shape, right.dtype)
    return right.compare(np.array(got, order="C"), ()).wrong.tolist()


def slightly_wrong(got, roundings=16):
    """By 0.1% in float32, by some roundings in a narrower float, and by 1 in an integer."""
    if not is_float(got.dtype):
        return np.asarray(got ^ got.dtype.type(1))
    error = max(1e-3, roundings * 2.0 ** -limits(got.dtype).digits)
    return np.asarray(got.astype(float) * (1 - min(error, 0.25))).astype(got.dtype)
