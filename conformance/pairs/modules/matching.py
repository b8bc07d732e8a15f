"""Which parameter or buffer of a kernel's module stands for each of the reference's."""

from collections.abc import Callable, Collection, Mapping

import torch
from torch.nn import Module, Parameter

from opcert.conformance.pairs.modules.state import State, plain_name, state_of, varied_state


def matched(reference: object, kernel: object, updated: Collection[str] = ()) -> dict[str, str]:
    """By name, or else by the values that they start with, their order, or their shape alone.

    A parameter stands for a buffer only if it has its name. `updated` are as for `varied_state`.
    """
    wanted, held = varied_state(reference, updated), state_of(kernel)
    by_plain_name = {plain_name(name): name for name in held}
    names: dict[str, str] = {}
    for name, x in wanted.items():
        if (own := by_plain_name.get(plain_name(name))) and _fits(x, held[own]):
            names[name] = own
    for kind in (_is_parameter, _is_buffer):
        ours = {name: x for name, x in wanted.items() if kind(x) and name not in names}
        theirs = {name: x for name, x in held.items() if kind(x) and name not in names.values()}
        names |= _paired_off(ours, theirs)
    return names


def _is_parameter(tensor: torch.Tensor) -> bool:
    return isinstance(tensor, Parameter)


def _is_buffer(tensor: torch.Tensor) -> bool:
    return not isinstance(tensor, Parameter)


def _paired_off(ours: State, theirs: State) -> dict[str, str]:
    names: dict[str, str] = {}

    def pair_off(alike: Callable[[str, str], bool]) -> None:
        for name in [name for name in ours if name not in names]:
            free = (other for other in theirs if other not in names.values())
            fitting = (o for o in free if _fits(ours[name], theirs[o]) and alike(name, o))
            if other := next(fitting, None):
                names[name] = other

    pair_off(lambda name, other: torch.equal(_values(ours[name]), _values(theirs[other])))
    left = [x.shape for name, x in ours.items() if name not in names]
    free = [x.shape for name, x in theirs.items() if name not in names.values()]

    def by_order_or_shape(name: str, other: str) -> bool:
        """A buffer that starts with other values is more likely to be scratch memory."""
        is_plain = left == free or (left + free).count(ours[name].shape) == 2
        return is_plain and _is_parameter(ours[name])

    pair_off(by_order_or_shape)
    return names


def _values(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().cpu().float()


def _fits(ours: torch.Tensor, theirs: torch.Tensor) -> bool:
    """The same values in another order, as in a square transposed, have another meaning."""
    if (ours.shape, ours.is_floating_point()) != (theirs.shape, theirs.is_floating_point()):
        return False
    ours, theirs = _values(ours), _values(theirs)
    return ours.equal(theirs) or not ours.flatten().sort()[0].equal(theirs.flatten().sort()[0])


def differing_buffers(reference: object, kernel: object, names: Collection[str]) -> list[str]:
    """Those of these names that both modules have, with other values."""
    ours, theirs = state_of(reference), state_of(kernel)
    both = (name for name in names if name in ours and name in theirs and _is_buffer(ours[name]))
    return [name for name in both if not _values(ours[name]).equal(_values(theirs[name]))]


def own_tensors(reference: Module, kernel: Module, names: Mapping[str, str]) -> list[torch.Tensor]:
    """The kernel's tensors that stand for none of the reference's."""
    ours = _held(reference).keys() | names.values()
    return [x for name, x in _held(kernel).items() if name not in ours]


def _held(module: Module) -> State:
    held = state_of(module)
    for path, part in module.named_modules():
        attributes = ((f"{path}.{name}".lstrip("."), x) for name, x in vars(part).items())
        held |= {name: x for name, x in attributes if isinstance(x, torch.Tensor)}
    return held
