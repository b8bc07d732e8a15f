"""A signature from examples, which are the arguments of one call that the user gave.

Other sizes and values are tried on the reference, to see which it takes.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from string import ascii_lowercase
from typing import Any

import torch

from opcert.backends.torch.internals import tree_leaves
from opcert.backends.torch.tensors import has_numpy_dtype, numpy_dtype
from opcert.conformance.pairs.calling.functions import quietly
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inference.limits import allowed_sizes, free_groups
from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.arguments import parameters_of
from opcert.conformance.pairs.inputs.signature import (
    Argument,
    Signature,
    Structure,
    TensorInput,
)
from opcert.conformance.pairs.modules.state import state_of, varied_state
from opcert.reference.domain.axes import NamedSizes, SymbolicAxis, SymbolicShape
from opcert.specs.dtypes import name_of
from opcert.specs.errors import InputError

#: A tensor needs this many elements before a pattern among them is believed.
_LEAST_FOR_A_PATTERN = 9
#: The default `ignore_index` of PyTorch's losses.
_IGNORED_TARGET = -100
#: Probabilities in bfloat16 add up to 1 within this.
_ERROR_OF_A_SUM = 2**-7
#: An integer buffer is a count or a position. It is tested at up to this much above its maximum, as
#: if the module had already been called that many times.
_CALLS_COUNTED = 3


def from_examples(
    function: Callable[..., Any], examples: Sequence[Any], extra_state: Collection[str] = ()
) -> Signature:
    """Infers a signature by calling the function with the examples' sizes changed.

    Axes of equal size become one dimension, since the kernel may rely on their being equal. So the
    shapes (8, 64) and (64,) give "a b, b". `extra_state` names any further tensors of a module that
    must be inputs.
    """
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
    distinct = list(dict.fromkeys(size for x in tensors for size in x.shape if size > 1))
    stated = {_dimension_name(k): size for k, size in enumerate(distinct)}
    axes = {size: SymbolicAxis((name,)) for name, size in stated.items()}

    def takes(sizes: NamedSizes) -> bool:
        resized = {stated[name]: size for name, size in sizes.items()}
        return runs(function, [_placeholder(x, resized) for x in examples])

    with quietly(), OnTheHost():  # if the reference refuses the examples, its error is shown
        _called(function, [x.clone() if isinstance(x, torch.Tensor) else x for x in examples])
    # The dimensions whose size the reference lets change. Each group has one, as all sizes differ.
    groups = free_groups(stated, takes)
    # A dimension keeps the size of the examples, unless the reference took another.
    allowed = {name: AllowedSizes.only(size) for name, size in stated.items()}
    allowed |= {group[0]: allowed_sizes(group, stated, takes) for group in groups}
    shapes = [tuple(axes.get(n, SymbolicAxis.fixed(n)) for n in x.shape) for x in tensors]
    signature = signature_from(function, examples, shapes, allowed, stated, extra_state)
    return replace(signature, stated=stated)


def _dimension_name(k: int) -> str:
    """a to z, then a1 to z1, and so on."""
    number, letter = divmod(k, len(ascii_lowercase))
    return f"{ascii_lowercase[letter]}{number or ''}"


def _placeholder(example: Any, resized: Mapping[int, int]) -> Any:
    """A tensor like the example, of ones, or of zeros for integers. A scalar stays as it is.

    `resized` maps each old size of an axis to its new size.
    """
    if not isinstance(example, torch.Tensor):
        return example
    shape = [resized.get(size, size) for size in example.shape]
    is_integer = not example.is_floating_point() and example.dtype != torch.bool
    return example.new_full(shape, 0 if is_integer else 1)


def runs(function: Callable[..., Any], arguments: Sequence[Any]) -> bool:
    """Whether the function takes these arguments without raising."""
    with suppress(Exception), quietly(), OnTheHost():
        _called(function, arguments)
        return True
    return False


def _called(function: Callable[..., Any], arguments: Sequence[Any]) -> None:
    """Calls the function. A module gets copies of its own tensors, which a call may update."""
    if isinstance(function, torch.nn.Module):
        state = {name: x.detach().clone() for name, x in state_of(function).items()}
        torch.func.functional_call(function, state, tuple(arguments))
    else:
        function(*arguments)


def signature_from(
    function: Callable[..., Any],
    examples: Sequence[Any],
    shapes: Sequence[SymbolicShape],
    allowed: Mapping[str, AllowedSizes],
    example_sizes: NamedSizes,
    extra_state: Collection[str],
) -> Signature:
    """A signature with an argument for each example, and an input for each parameter of a module.

    `shapes` has the named axes of the tensors, and then perhaps those of the parameters.
    `allowed` gives the sizes that each dimension may have.
    `example_sizes` gives the size that each dimension has in the examples.
    """
    names = [p.name for p in parameters_of(function) if p.kind <= p.POSITIONAL_OR_KEYWORD]
    names += [f"x{k + 1}" for k in range(len(names), len(examples))]
    floats = [x.dtype for x in examples if isinstance(x, torch.Tensor) and x.is_floating_point()]
    main_dtype = floats[0] if floats else torch.float32
    remaining_shapes = iter(shapes)
    arguments, tensors = [], []
    for k, (name, x) in enumerate(zip(names, examples, strict=False)):
        if not isinstance(x, torch.Tensor):
            arguments.append(Argument(name, values=(x,)))
            continue
        arguments.append(Argument(name))
        if not has_numpy_dtype(x.dtype):
            raise InputError(f"the example for {name} is {x.dtype}, which opcert cannot test")
        dtype = None if x.dtype == main_dtype else name_of(numpy_dtype(x.dtype))
        tensor = TensorInput(name, next(remaining_shapes), dtype, mask=x.dtype == torch.bool)
        if x.is_floating_point():
            tensor = _with_float_pattern(tensor, x.detach().float())
        elif not tensor.mask and x.numel():
            tensor = _with_integer_range(tensor, function, examples, k, shapes, example_sizes)
        tensors.append(replace(tensor, strided=not x.is_contiguous()))
    signature = Signature(
        tuple(arguments), tuple(tensors), allowed, name_of(numpy_dtype(main_dtype))
    )
    return with_parameters(signature, function, extra_state, list(remaining_shapes))


def _with_float_pattern(tensor: TensorInput, x: torch.Tensor) -> TensorInput:
    """The tensor, restricted to any pattern that its example `x` has.

    A kernel may rely on the pattern: a mask of 0 and -∞, only two values, or a `Structure`.
    """
    if not x.numel():
        return tensor
    if x.isneginf().any() and (x.isneginf() | (x == 0)).all():
        return replace(tensor, mask=True)
    low, high = float(x.min()), float(x.max())
    if x.numel() > 2 and (low, high) in ((-1, 1), (0, 1)) and ((x == low) | (x == high)).all():
        return replace(tensor, range=(low, high), structure=Structure.TWO_VALUES)
    if x.numel() < _LEAST_FOR_A_PATTERN or low == high:
        return tensor
    return replace(tensor, structure=_structure_of(x, tensor.axes))


def _structure_of(x: torch.Tensor, axes: SymbolicShape) -> Structure | None:
    """The structure that the values of x have, or None if they have none."""
    if x.min() >= 0 and (x.sum(-1) - 1).abs().max() < _ERROR_OF_A_SUM:
        return Structure.PROBABILITIES
    if x.ndim < 2 or min(x.shape[-2:]) <= 2:
        return None
    if x.equal(x.triu()):
        return Structure.UPPER_TRIANGULAR
    if x.equal(x.tril()):
        return Structure.LOWER_TRIANGULAR
    if axes[-1] == axes[-2] and x.equal(x.mT):
        return Structure.SYMMETRIC
    return None


def _with_integer_range(
    tensor: TensorInput,
    function: Callable[..., Any],
    examples: Sequence[Any],
    position: int,
    shapes: Sequence[SymbolicShape],
    example_sizes: NamedSizes,
) -> TensorInput:
    """The integer tensor, whose example is at `position`, restricted to valid values.

    It is taken to index an axis of size n if the reference accepts the value n - 1, and raises on
    n. Otherwise it gets the range of its example.
    """
    x = examples[position]

    def takes(value: int) -> bool:
        # On the CPU, since a bad index would corrupt a GPU's context.
        others = [e.detach().cpu().clone() if isinstance(e, torch.Tensor) else e for e in examples]
        others[position] = others[position].fill_(value)
        return runs(function, others)

    # The first axis of a parameter may be indexed too, as that of an embedding is.
    weights = [SymbolicAxis.fixed(len(p)) for p in varied_state(function).values() if p.ndim]
    axes = [axis for shape in shapes for axis in shape]
    for axis in dict.fromkeys(axes + weights):
        size = axis.size(example_sizes)
        fits = len(axis.names) < 2 and int(x.max()) < size <= torch.iinfo(x.dtype).max
        if fits and takes(size - 1) and not takes(size):
            ignore_index = _IGNORED_TARGET if int(x.min()) == _IGNORED_TARGET else None
            return replace(tensor, index=axis, ignore_index=ignore_index)
    return replace(tensor, range=(int(x.min()), int(x.max())))


def with_parameters(
    signature: Signature,
    function: Callable[..., Any],
    extra_state: Collection[str],
    shapes: Sequence[SymbolicShape] = (),
) -> Signature:
    """The signature, with an input added for each varied parameter or buffer of a module.

    `extra_state` names tensors to vary besides the usual ones. `shapes` has the named axes of each
    added input. If it is empty, they keep the sizes that they have in the module.
    """
    state = varied_state(function, extra_state)
    usual_state = varied_state(function)
    main_dtype = next((x.dtype for x in state.values() if x.is_floating_point()), None)
    fixed = [tuple(SymbolicAxis.fixed(size) for size in x.shape) for x in state.values()]
    parameters = [
        TensorInput(
            name,
            axes,
            None if x.dtype == main_dtype else name_of(numpy_dtype(x.dtype)),
            range=_range_of(name, x),
            constant=not x.requires_grad,
            is_extra_state=name not in usual_state,
        )
        for (name, x), axes in zip(state.items(), shapes or fixed, strict=True)
    ]
    dtype = name_of(numpy_dtype(main_dtype)) if main_dtype and usual_state else signature.dtype
    return replace(signature, tensors=(*signature.tensors, *parameters), dtype=dtype)


def _range_of(name: str, x: torch.Tensor) -> tuple[float, float] | None:
    """The values that a parameter or a buffer may be given. None for any."""
    is_count = not x.is_floating_point() and x.element_size() > 1  # a byte is a quantised weight
    if is_count and x.numel():
        return int(x.min()), int(x.max()) + _CALLS_COUNTED
    return (0, float("inf")) if name.endswith("running_var") else None
