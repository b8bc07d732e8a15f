"""A module's parameters and buffers: which are inputs of a case, and copies of the others."""

from collections.abc import Collection

import torch
from torch.nn import Module, Parameter

State = dict[str, torch.Tensor]

_STATISTICS = ("running_mean", "running_var")


def state_of(function: object) -> State:
    """All the parameters and buffers of a module. A plain function has none."""
    if not isinstance(function, Module):
        return {}
    return dict([*function.named_parameters(), *function.named_buffers()])


def varied_state(function: object, extra_state: Collection[str] = ()) -> State:
    """The module's tensors that are inputs of each case, by name.

    They are the float parameters, the running statistics of modules in eval mode, and the tensors
    that `extra_state` names. Any other buffer, such as a causal mask, is a constant that a kernel
    may work out for itself.
    """
    if not isinstance(function, Module):
        return {}
    parameters = function.named_parameters()
    state: State = {
        name: x for name, x in parameters if x.is_floating_point() or name in extra_state
    }
    for name, buffer in function.named_buffers():
        owner = function.get_submodule(name.rpartition(".")[0])
        is_statistic = name.endswith(_STATISTICS) and buffer.is_floating_point()
        if name in extra_state or (is_statistic and not owner.training):
            state[name] = buffer
    return state


def awaits_checkpoint(tensor: torch.Tensor) -> bool:
    """Whether a tensor that is not usually varied seems to be waiting for a checkpoint's values.

    That is so for quantised weights, and for a float buffer of all ones or all zeros. Such a tensor
    must be varied too: a kernel that ignored a scale of all ones would pass.
    """
    if tensor.is_floating_point():
        return tensor.numel() > 1 and bool((tensor == 0).all() or (tensor == 1).all())
    return isinstance(tensor, Parameter) and tensor.dtype in (torch.int8, torch.uint8)


def copied_state(
    function: object, varied: Collection[str], dtype: torch.dtype | None, device: torch.device
) -> State:
    """Copies of all but the `varied` tensors. Those of the module's main dtype get `dtype`."""
    state = state_of(function)
    main_dtype = next((x.dtype for x in state.values() if x.is_floating_point()), None)
    copies = {}
    for name, x in state.items():
        if name not in varied:
            new_dtype = dtype if dtype and x.dtype == main_dtype else x.dtype
            copies[name] = x.detach().to(device, new_dtype, copy=True)
    return copies
