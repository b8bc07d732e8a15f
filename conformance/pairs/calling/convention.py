"""Calling a reference or a kernel with a flat list of tensors, as a case holds them."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module

from opcert.conformance.pairs.calling.functions import Function, quietly
from opcert.conformance.pairs.calling.nesting import Nesting
from opcert.conformance.pairs.calling.torch_settings import settings_kept
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.modules.state import State, copied_state

Tensors = Sequence[torch.Tensor]


@dataclass(frozen=True)
class Convention:
    """How the inputs and outputs of a case stand for a call of the reference, or of the kernel.

    The inputs are the signature's tensors, and then a gradient for each differentiated result.
    The outputs are the results, then the changed inputs, then the gradient of each differentiated
    input.
    """

    signature: Signature
    #: How the reference's result holds its tensors. None accepts any result.
    nesting: Nesting | None = None
    #: The positions of the inputs that the reference changes.
    changed: tuple[int, ...] = ()
    #: The names of the module's parameters and buffers that are not inputs, and that no call
    #: changes.
    constants: tuple[str, ...] = ()
    #: The names of those that are not inputs, but that a call does change. The change is not
    #: checked. Once a check is set up, they are only the ones that the user named with `keep`.
    ignored: tuple[str, ...] = ()
    #: Under --backward, the positions of the results that have a gradient, and of the inputs that
    #: get one. Both are empty otherwise.
    differentiated_results: tuple[int, ...] = ()
    differentiated_inputs: tuple[int, ...] = ()
    #: The positions of the inputs to which the reference does not always give a gradient. For
    #: these, a gradient of None counts as zeros.
    optional_gradients: frozenset[int] = frozenset()
    #: Whether the reference reads a `Parameter` that cannot be varied, as one in a closure.
    reads_outside_parameters: bool = False

    @property
    def takes_views(self) -> bool:
        """Autograd passes views as incoming gradients, whatever the inputs were."""
        return bool(self.differentiated_results) or any(x.strided for x in self.signature.tensors)


class Caller:
    """Calls a function on the tensors of one case, or on others like them.

    A module's own tensors stay as they are, since it is called with copies in their place.
    """

    def __init__(
        self,
        convention: Convention,
        function: Function,
        like: Tensors,
        names: Mapping[str, str] | None = None,
        around: Callable[[], AbstractContextManager[Any]] = nullcontext,
    ) -> None:
        """`like` are the tensors of a case. They give the device, and the dtype that is tested.

        `names` maps the signature's name for a parameter to this module's name, where they differ.
        Each forward pass is made inside `around()`.
        """
        self._convention = convention
        self._function = function
        self._around = around
        signature = convention.signature
        #: The module's names for the parameters and buffers that are inputs of a case.
        self._varied = [(names or {}).get(x.name, x.name) for x in signature.parameters]
        tested = (like[i].dtype for i, tensor in enumerate(signature.tensors) if not tensor.dtype)
        #: Copies of the module's other tensors. They last from call to call, as a kernel's scratch
        #: buffers must.
        self.state = copied_state(function, self._varied, next(tested, None), like[0].device)
        #: The names of the PyTorch settings that a call left changed. Each has been restored.
        self.changed_settings: list[str] = []

    def forward(
        self, tensors: Tensors, scalars: Mapping[str, Any], in_grad_mode: bool = False
    ) -> "ForwardPass":
        """Calls the function on the inputs of a case, incoming gradients included.

        Grad mode is on if `in_grad_mode`, or if gradients are being checked.
        """
        convention = self._convention
        count = len(convention.signature.tensors)
        leaves, incoming_gradients = tensors[:count], tensors[count:]
        for i in convention.differentiated_inputs:
            leaves[i].requires_grad_()
        with quietly(in_grad_mode or bool(convention.differentiated_inputs)):
            # Autograd lets no leaf be changed in place.
            cloned = set(convention.changed) & set(convention.differentiated_inputs)
            inputs = [x.clone() if i in cloned else x for i, x in enumerate(leaves)]
            arguments = inputs[: len(convention.signature.tensor_arguments)]
            state = self._state_with(inputs[len(arguments) :])
            with settings_kept() as changed_settings, self._around():
                result = self._called(arguments, scalars, state)
        self.changed_settings += changed_settings
        # A module may have put a new tensor in a buffer's place.
        self.state |= {name: state[name] for name in self.state if name not in convention.ignored}
        afterwards = [*arguments, *(state[name] for name in self._varied)]
        nesting = convention.nesting or Nesting.of(result)
        results = nesting.tensors_in(result)
        return ForwardPass(convention, nesting, results, afterwards, leaves, incoming_gradients)

    def _state_with(self, parameters: Tensors) -> State:
        """All the module's tensors for one call, with `parameters` as the varied ones.

        The ignored ones are cloned, so that the call's changes to them do not last.
        """
        state = self.state | dict(zip(self._varied, parameters, strict=True))
        ignored = {name: state[name].clone() for name in self._convention.ignored if name in state}
        return state | ignored

    def _called(self, tensors: Tensors, scalars: Mapping[str, Any], state: State) -> Any:
        """Puts the tensors and scalars in the order of the signature, and makes the call."""
        remaining = iter(tensors)
        args, kwargs = [], {}
        for argument in self._convention.signature.arguments:
            if argument.values:
                value = argument.values[argument.position_in_values(scalars)]
            else:
                value = next(remaining)
            if argument.by_keyword:
                kwargs[argument.name] = value
            else:
                args.append(value)
        if state and isinstance(self._function, Module):
            return torch.func.functional_call(self._function, state, tuple(args), kwargs)
        return self._function(*args, **kwargs)


@dataclass(frozen=True)
class ForwardPass:
    """A forward pass that has been made."""

    convention: Convention
    nesting: Nesting
    results: Tensors
    #: What stands in the place of each of the signature's tensors, after the call.
    afterwards: Tensors
    #: The signature's tensors as they were given. Gradients are taken with respect to these.
    leaves: Tensors
    incoming_gradients: Tensors

    @property
    def has_backward(self) -> bool:
        return bool(self.convention.differentiated_results)

    def outputs(self) -> list[torch.Tensor]:
        """All the outputs of the case. This makes the backward pass, if there is one."""
        changed = [self.afterwards[i] for i in self.convention.changed]
        gradients = self._gradients() if self.has_backward else ()
        return [*self.results, *changed, *gradients]

    def _gradients(self) -> Tensors:
        """Runs the backward pass, and gives the gradient of each differentiated input."""
        convention = self.convention
        results = [self.results[k] for k in convention.differentiated_results]
        if not all(result.requires_grad for result in results):
            raise TypeError(
                "the output has no gradient; wrap the kernel in a torch.autograd.Function"
            )
        wanted = [self.leaves[i] for i in convention.differentiated_inputs]
        with quietly(grad_mode=True):
            gradients = torch.autograd.grad(
                results, wanted, list(self.incoming_gradients), allow_unused=True
            )
        for i, gradient in zip(convention.differentiated_inputs, gradients, strict=True):
            if gradient is None and i not in convention.optional_gradients:
                name = convention.signature.tensors[i].name
                raise TypeError(f"{name} gets no gradient; if none is meant, mark it `constant`")
        pairs = zip(wanted, gradients, strict=True)
        return [torch.zeros_like(x) if gradient is None else gradient for x, gradient in pairs]
