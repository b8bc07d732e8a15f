"""Calling a reference or a kernel with a flat list of tensors, as a case holds them."""

import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import Any

import torch
from torch.nn import Module

from opcert.conformance.pairs.calling.functions import Function
from opcert.conformance.pairs.calling.nesting import Nesting
from opcert.conformance.pairs.calling.torch_settings import settings_kept
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.modules.state import State, copied_state

Tensors = Sequence[torch.Tensor]


@dataclass(frozen=True)
class Convention:
    """How the inputs and outputs of a case stand for a call of the reference, or of the kernel.

    The inputs are the signature's tensors, and then a gradient for each result in `seeded`. The
    outputs are the results, then the inputs in `changed`, then the gradients of `derived`.
    """

    signature: Signature
    #: That of the reference's result. None takes any.
    nesting: Nesting | None = None
    #: The inputs that the reference changes.
    changed: tuple[int, ...] = ()
    #: The reference's parameters and buffers that are not inputs, and that it never changes.
    constants: tuple[str, ...] = ()
    #: Those that it does change, and that the user has chosen to keep out of the check.
    ignored: tuple[str, ...] = ()
    seeded: tuple[int, ...] = ()
    derived: tuple[int, ...] = ()
    #: Those of `derived` that the reference does not always give a gradient. None counts as zeros.
    sometimes_derived: frozenset[int] = frozenset()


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
        """`names` gives a module's own name for each parameter of the signature.

        Each forward pass is made inside `around()`.
        """
        self._around = around
        self.convention, self._function, signature = convention, function, convention.signature
        self._varied = [(names or {}).get(one.name, one.name) for one in signature.parameters]
        tested = (x.dtype for x, one in zip(like, signature.tensors, strict=False) if not one.dtype)
        #: The copies. A kernel's scratch buffers are among them, and last from call to call.
        self.state = copied_state(function, self._varied, next(tested, None), like[0].device)
        #: The settings of PyTorch's that its calls have left changed. They were put back.
        self.changed_settings: list[str] = []

    def forward(
        self, tensors: Tensors, scalars: Mapping[str, Any], in_grad_mode: bool = False
    ) -> "Pass":
        """Grad mode is on in any case if there are gradients to check."""
        convention, signature = self.convention, self.convention.signature
        leaves, seeds = tensors[: len(signature.tensors)], tensors[len(signature.tensors) :]
        for i in convention.derived:
            leaves[i].requires_grad_()
        with _as_a_case(in_grad_mode or bool(convention.derived)):
            # Autograd lets no leaf be changed in place.
            copied = set(convention.changed) & set(convention.derived)
            own = [x.clone() if i in copied else x for i, x in enumerate(leaves)]
            arguments = own[: signature.tensor_arguments]
            state = self.state | dict(zip(self._varied, own[len(arguments) :], strict=True))
            state |= {name: state[name].clone() for name in convention.ignored if name in state}
            with settings_kept() as changed_settings, self._around():
                result = self._called(arguments, scalars, state)
        self.changed_settings += changed_settings
        # A module may have put a new tensor in a buffer's place.
        self.state |= {name: state[name] for name in self.state if name not in convention.ignored}
        afterwards = [*arguments, *(state[name] for name in self._varied)]
        nesting = convention.nesting or Nesting.of(result)
        return Pass(convention, nesting, nesting.tensors_in(result), afterwards, leaves, seeds)

    def _called(self, tensors: Tensors, scalars: Mapping[str, Any], state: State) -> Any:
        left, args, kwargs = iter(tensors), [], {}
        for one in self.convention.signature.arguments:
            value = one.values[one.place_of(scalars)] if one.values else next(left)
            if one.by_keyword:
                kwargs[one.name] = value
            else:
                args.append(value)
        if state and isinstance(self._function, Module):
            return torch.func.functional_call(self._function, state, tuple(args), kwargs)
        return self._function(*args, **kwargs)


@dataclass(frozen=True)
class Pass:
    """A forward pass that has been made."""

    convention: Convention
    nesting: Nesting
    results: Tensors
    #: What stands in the place of each of the signature's tensors, after the call.
    afterwards: Tensors
    leaves: Tensors
    seeds: Tensors

    @property
    def has_backward(self) -> bool:
        return bool(self.convention.seeded)

    def outputs(self) -> list[torch.Tensor]:
        """All those of the case. This makes the backward pass, if there is one."""
        changed = [self.afterwards[i] for i in self.convention.changed]
        return [*self.results, *changed, *(self._gradients() if self.has_backward else ())]

    def _gradients(self) -> Tensors:
        convention = self.convention
        ends = [self.results[k] for k in convention.seeded]
        if not all(end.requires_grad for end in ends):
            raise TypeError(
                "the output has no gradient; wrap the kernel in a torch.autograd.Function"
            )
        wanted = [self.leaves[i] for i in convention.derived]
        with _as_a_case(True):
            gradients = torch.autograd.grad(ends, wanted, list(self.seeds), allow_unused=True)
        for i, gradient in zip(convention.derived, gradients, strict=True):
            if gradient is None and i not in convention.sometimes_derived:
                name = convention.signature.tensors[i].name
                raise TypeError(f"{name} gets no gradient; if none is meant, mark it `constant`")
        pairs = zip(wanted, gradients, strict=True)
        return [torch.zeros_like(x) if gradient is None else gradient for x, gradient in pairs]


@contextmanager
def _as_a_case(with_gradients: bool) -> Iterator[None]:
    """Odd sizes make PyTorch warn, and a user's test may turn warnings into errors."""
    with warnings.catch_warnings(action="ignore"), torch.set_grad_enabled(with_gradients):
        yield
