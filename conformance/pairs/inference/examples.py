"""A signature from examples, which are the arguments of one call."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from fractions import Fraction
from string import ascii_lowercase
from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from opcert.backends.torch.tensors import has_numpy_dtype, numpy_dtype
from opcert.conformance.pairs.calling.functions import quietly
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inference.limits import free_groups, size_of
from opcert.conformance.pairs.inputs.language import parameters_of
from opcert.conformance.pairs.inputs.signature import (
    Argument,
    Axis,
    Signature,
    Size,
    Sizes,
    Structure,
    Tensor,
)
from opcert.conformance.pairs.modules.state import state_of, varied_state
from opcert.specs.dtypes import name_of
from opcert.specs.errors import InputError

#: A tensor needs this many elements before a pattern among them is believed.
_TELLING = 9
_IGNORED_TARGET = -100
#: A buffer of integers is a count or a position. It is tried as after up to this many calls.
_CALLS_COUNTED = 3


def from_examples(
    function: Callable[..., Any], examples: Sequence[Any], updated: Collection[str] = ()
) -> Signature:
    """Axes of one size are one dimension, since the kernel may rely on their being equal."""
    examples = examples if isinstance(examples, list | tuple) else [examples]
    tensors = [x.detach() for x in examples if isinstance(x, torch.Tensor)]
    for k, x in enumerate(examples):
        if not isinstance(x, torch.Tensor) and any(hasattr(v, "shape") for v in tree_leaves(x)):
            raise InputError(
                f"example {k} is of type {type(x).__name__}; "
                "each tensor must be a torch tensor, and an argument of its own"
            )
    if not tensors:
        raise InputError('the examples have no tensor; give tensors, or axes as in "... n, n"')
    found = list(dict.fromkeys(size for x in tensors for size in x.shape if size > 1))
    stated = {f"{ascii_lowercase[k % 26]}{k // 26 or ''}": size for k, size in enumerate(found)}
    axes = {size: Axis((name,)) for name, size in stated.items()}

    def takes(sizes: Sizes) -> bool:
        resized = {stated[name]: size for name, size in sizes.items()}
        return runs(function, [_plain(x, resized) for x in examples])

    with quietly(), OnTheHost():
        _called(function, [x.clone() if isinstance(x, torch.Tensor) else x for x in examples])
    groups = free_groups(stated, takes)
    sizes = {name: Size(choices=(size,)) for name, size in stated.items()}
    sizes |= {group[0]: size_of(group, stated, takes) for group in groups}
    shapes = [tuple(axes.get(n, Axis((), Fraction(n))) for n in x.shape) for x in tensors]
    return replace(described(function, examples, shapes, sizes, stated, updated), stated=stated)


def _plain(example: Any, resized: Mapping[int, int]) -> Any:
    if not isinstance(example, torch.Tensor):
        return example
    shape = [resized.get(size, size) for size in example.shape]
    return example.new_full(shape, example.is_floating_point() or example.dtype == torch.bool)


def runs(function: Callable[..., Any], arguments: Sequence[Any]) -> bool:
    with suppress(Exception), quietly(), OnTheHost():
        _called(function, arguments)
        return True
    return False


def _called(function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    """A module gets copies of its own tensors, which a call may update."""
    if isinstance(function, torch.nn.Module):
        state = {name: x.detach().clone() for name, x in state_of(function).items()}
        torch.func.functional_call(function, state, tuple(arguments))
    else:
        function(*arguments)


def described(
    function: Callable[..., Any],
    examples: Sequence[Any],
    shapes: Sequence[tuple[Axis, ...]],
    sizes: Mapping[str, Size],
    at: Sizes,
    updated: Collection[str],
) -> Signature:
    """The examples have the sizes `at`. Any further shapes are those of the parameters."""
    names = [p.name for p in parameters_of(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names += [f"x{k + 1}" for k in range(len(names), len(examples))]
    floats = [x.dtype for x in examples if isinstance(x, torch.Tensor) and x.is_floating_point()]
    main, left = next(iter(floats), torch.float32), iter(shapes)
    arguments, tensors = [], []
    for k, (name, x) in enumerate(zip(names, examples, strict=False)):
        arguments.append(Argument(name, values=() if isinstance(x, torch.Tensor) else (x,)))
        if not isinstance(x, torch.Tensor):
            continue
        if not has_numpy_dtype(x.dtype):
            raise InputError(f"the example for {name} is {x.dtype}, which opcert cannot test")
        dtype = None if x.dtype == main else name_of(numpy_dtype(x.dtype))
        tensor = Tensor(name, next(left), dtype, mask=x.dtype == torch.bool)
        if x.is_floating_point():
            tensor = _floats(tensor, x.detach().float())
        elif not tensor.mask and x.numel():
            tensor = _integers(tensor, function, examples, k, shapes, at)
        tensors.append(replace(tensor, strided=not x.is_contiguous()))
    signature = Signature(tuple(arguments), tuple(tensors), sizes, name_of(numpy_dtype(main)))
    return with_parameters(signature, function, updated, list(left))


def _floats(tensor: Tensor, x: torch.Tensor) -> Tensor:
    if x.isneginf().any() and (x.isneginf() | (x == 0)).all():
        return replace(tensor, mask=True)
    ends = float(x.min()) if x.numel() else 0.0, float(x.max()) if x.numel() else 0.0
    if x.numel() > 2 and ends in ((-1, 1), (0, 1)) and ((x == ends[0]) | (x == ends[1])).all():
        return replace(tensor, range=ends, structure=Structure.TWO_VALUES)
    if x.numel() < _TELLING or ends[0] == ends[1]:
        return tensor
    holds = {Structure.PROBABILITIES: ends[0] >= 0 and float((x.sum(-1) - 1).abs().max()) < 2**-7}
    if x.ndim > 1 and min(x.shape[-2:]) > 2:
        holds[Structure.UPPER_TRIANGULAR] = x.equal(x.triu())
        holds[Structure.LOWER_TRIANGULAR] = x.equal(x.tril())
        holds[Structure.SYMMETRIC] = tensor.axes[-1] == tensor.axes[-2] and x.equal(x.mT)
    return replace(tensor, structure=next((one for one, held in holds.items() if held), None))


def _integers(
    tensor: Tensor,
    function: Callable[..., Any],
    examples: Sequence[Any],
    position: int,
    shapes: Sequence[tuple[Axis, ...]],
    at: Sizes,
) -> Tensor:
    """They index an axis if the reference takes its last position and not the next."""
    x = examples[position]

    def takes(value: int) -> bool:
        # On the CPU, since a bad index would spoil a GPU's context.
        others = [e.detach().cpu().clone() if isinstance(e, torch.Tensor) else e for e in examples]
        others[position] = others[position].fill_(value)
        return runs(function, others)

    weights = [Axis((), Fraction(len(p))) for p in varied_state(function).values() if p.ndim]
    for axis in dict.fromkeys([*(axis for shape in shapes for axis in shape), *weights]):
        size = axis.size(at)
        fits = len(axis.names) < 2 and int(x.max()) < size <= torch.iinfo(x.dtype).max
        if fits and takes(size - 1) and not takes(size):
            also = _IGNORED_TARGET if int(x.min()) == _IGNORED_TARGET else None
            return replace(tensor, index=axis, also=also)
    return replace(tensor, range=(int(x.min()), int(x.max())))


def with_parameters(
    signature: Signature,
    function: Callable[..., Any],
    updated: Collection[str],
    shapes: Sequence[tuple[Axis, ...]] = (),
) -> Signature:
    """A module's parameters are inputs too, as are the buffers that it has `updated`.

    By default, their shapes are fixed.
    """
    state, always = varied_state(function, updated), varied_state(function)
    main = next((x.dtype for x in state.values() if x.is_floating_point()), None)
    fixed = [tuple(Axis((), Fraction(size)) for size in x.shape) for x in state.values()]
    parameters = [
        Tensor(
            name,
            axes,
            None if x.dtype == main else name_of(numpy_dtype(x.dtype)),
            range=_range_of(name, x),
            constant=not x.requires_grad,
            updated=name not in always,
        )
        for (name, x), axes in zip(state.items(), shapes or fixed, strict=True)
    ]
    dtype = name_of(numpy_dtype(main)) if main and always else signature.dtype
    return replace(signature, tensors=(*signature.tensors, *parameters), dtype=dtype)


def _range_of(name: str, x: torch.Tensor) -> tuple[float, float] | None:
    if x.is_floating_point() or x.element_size() == 1 or not x.numel():
        return (0, float("inf")) if name.endswith("running_var") else None
    return int(x.min()), int(x.max()) + _CALLS_COUNTED
