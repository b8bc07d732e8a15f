"""A module's parameters and buffers: which are inputs of a case, and copies of the others."""

from collections.abc import Collection

import torch
from torch.nn import Module, Parameter

State = dict[str, torch.Tensor]

_STATISTICS = ("running_mean", "running_var")


def state_of(function: object) -> State:
    """All its parameters and buffers. A plain function has none."""
    if not isinstance(function, Module):
        return {}
    return dict([*function.named_parameters(), *function.named_buffers()])


def plain_name(name: str) -> str:
    """As it would be if no part of the module had been given to `torch.compile`."""
    return name.replace("_orig_mod.", "")


def varied_state(function: object, updated: Collection[str] = ()) -> State:
    """Its float parameters, the running statistics that it uses, and the `updated` tensors.

    Any other buffer, such as a causal mask, is a constant that a kernel may work out for itself.
    """
    if not isinstance(function, Module):
        return {}
    parameters = function.named_parameters()
    state: State = {name: x for name, x in parameters if x.is_floating_point() or name in updated}
    for name, buffer in function.named_buffers():
        owner = function.get_submodule(name.rpartition(".")[0])
        is_statistic = name.endswith(_STATISTICS) and buffer.is_floating_point()
        if name in updated or (is_statistic and not owner.training):
            state[name] = buffer
    return state


def awaits_values(tensor: torch.Tensor) -> bool:
    """Whether a tensor that `varied_state` leaves out is there to take a checkpoint's values.

    So are quantised weights, and a buffer of ones or zeros, which a kernel could ignore unseen.
    """
    if tensor.is_floating_point():
        return tensor.numel() > 1 and bool((tensor == 0).all() or (tensor == 1).all())
    return isinstance(tensor, Parameter) and tensor.dtype in (torch.int8, torch.uint8)


def copied_state(
    function: object, varied: Collection[str], dtype: torch.dtype | None, device: torch.device
) -> State:
    """Copies of all but the `varied` tensors. Those of the module's main dtype get `dtype`."""
    state = state_of(function)
    main = next((x.dtype for x in state.values() if x.is_floating_point()), None)
    return {
        name: x.detach().to(device, dtype if dtype and x.dtype == main else x.dtype, copy=True)
        for name, x in state.items()
        if name not in varied
    }
