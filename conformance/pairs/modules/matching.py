"""Which parameter or buffer of a kernel's module stands for each of the reference's.

A case passes its own values for the reference's parameters. The kernel's module must get the same
values, though its parameters may have other names. Below, `wanted` are the reference's tensors, and
`offered` are the kernel's.
"""

from collections.abc import Callable, Collection, Mapping

import torch
from torch.nn import Module, Parameter

from opcert.backends.torch.internals import uncompiled_name
from opcert.conformance.pairs.modules.state import State, state_of, varied_state


def matched(reference: object, kernel: object, extra_state: Collection[str] = ()) -> dict[str, str]:
    """The kernel's name for each tensor of the reference's that is varied and has a match.

    Tensors match by name, or else by the values that they start with, their order, or their shape
    alone. A parameter stands for a buffer only if it has the same name.
    """
    wanted = varied_state(reference, extra_state)
    offered = state_of(kernel)
    by_name = {uncompiled_name(name): name for name in offered}
    names: dict[str, str] = {}
    for name, x in wanted.items():
        namesake = by_name.get(uncompiled_name(name))
        if namesake and _fits(x, offered[namesake]):
            names[name] = namesake
    for is_of_kind in (_is_parameter, _is_buffer):
        unmatched = {name: x for name, x in wanted.items() if is_of_kind(x) and name not in names}
        free = {n: x for n, x in offered.items() if is_of_kind(x) and n not in names.values()}
        names |= _matched_without_names(unmatched, free)
    return names


def _is_parameter(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, Parameter)


def _is_buffer(tensor: torch.Tensor) -> bool:
    return not isinstance(tensor, Parameter)


def _matched_without_names(wanted: State, offered: State) -> dict[str, str]:
    """The offered name for each wanted one: by equal values, and then by order or unique shape."""
    names: dict[str, str] = {}

    def match_where(are_alike: Callable[[torch.Tensor, torch.Tensor], bool]) -> None:
        """Gives each unmatched wanted tensor the first free offered one that is alike."""
        for name, x in wanted.items():
            for other, y in offered.items():
                are_free = name not in names and other not in names.values()
                if are_free and _fits(x, y) and are_alike(x, y):
                    names[name] = other

    match_where(lambda x, y: torch.equal(_values(x), _values(y)))
    wanted_shapes = [x.shape for name, x in wanted.items() if name not in names]
    offered_shapes = [y.shape for name, y in offered.items() if name not in names.values()]

    def by_order_or_shape(x: torch.Tensor, y: torch.Tensor) -> bool:
        if _is_buffer(x):
            return False  # a buffer that starts with other values is likely to be scratch memory
        # Either the shapes come in the same order on both sides, or only x and y have this shape.
        is_only_such_pair = (wanted_shapes + offered_shapes).count(x.shape) == 2
        return wanted_shapes == offered_shapes or is_only_such_pair

    match_where(by_order_or_shape)
    return names


def _values(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().float()


def _fits(x: torch.Tensor, y: torch.Tensor) -> bool:
    """Whether one tensor could stand for the other."""
    if x.shape != y.shape or x.is_floating_point() != y.is_floating_point():
        return False
    x, y = _values(x), _values(y)
    # The same values in another order, as in a transposed square matrix, have another meaning.
    is_rearranged = not x.equal(y) and x.flatten().sort().values.equal(y.flatten().sort().values)
    return not is_rearranged


def differing_buffers(reference: object, kernel: object, names: Collection[str]) -> list[str]:
    """The buffers, among `names`, that both modules have with different values."""
    of_kernel = state_of(kernel)
    buffers = {name: x for name, x in state_of(reference).items() if _is_buffer(x)}
    shared = [name for name in names if name in buffers and name in of_kernel]
    return [name for name in shared if not _values(buffers[name]).equal(_values(of_kernel[name]))]


def unmatched_tensors(
    reference: Module, kernel: Module, names: Mapping[str, str]
) -> list[torch.Tensor]:
    """The kernel's tensors that stand for none of the reference's."""
    of_reference = _all_tensors(reference).keys() | names.values()
    return [x for name, x in _all_tensors(kernel).items() if name not in of_reference]


def _all_tensors(module: Module) -> State:
    """Its parameters and buffers, and the tensors that are plain attributes."""
    held = state_of(module)
    for path, part in module.named_modules():
        attributes = ((f"{path}.{name}".lstrip("."), x) for name, x in vars(part).items())
        held |= {name: x for name, x in attributes if isinstance(x, torch.Tensor)}
    return held
