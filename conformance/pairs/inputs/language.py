"""Reading --inputs, such as "... n, n float32, eps=1e-6; n<=4096". docs/inputs.md describes it."""

from collections.abc import Callable, Collection
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any

from opcert.conformance.pairs.inputs import slips
from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.arguments import arguments_for, parameters_of, scalar_values
from opcert.conformance.pairs.inputs.items import assignments_in, is_tensor, items_of, kept_pattern
from opcert.conformance.pairs.inputs.limits import DimensionLimits, limits_in
from opcert.conformance.pairs.inputs.signature import Argument, Signature
from opcert.conformance.pairs.inputs.tensors import parse_tensor
from opcert.reference.domain.axes import names_in
from opcert.specs.errors import unknown

#: The size of a *hidden* dimension: one that no input has, because only parameters under `keep`
#: have it. 37 is more than a warp of 32, and leaves a tail.
_HIDDEN_SIZE = 37
#: As in `keep *`. It may also mean the parameters in a closure, which have no names.
_ALL = "*"


class InputsText:
    """The text of --inputs. Any mistake in it raises an InputError that points at its place."""

    def __init__(self, text: str) -> None:
        self._items = items_of(text)
        slips.check_punctuation(self._items)
        self._tensor_items = [item for item in self._items if is_tensor(item)]
        self._assignments = list(assignments_in(self._items))

    @property
    def has_tensors(self) -> bool:
        return bool(self._tensor_items)

    @property
    def keeps_all(self) -> bool:
        """Whether the text has `keep *`. A kept parameter has its own values in all cases."""
        return any(kept_pattern(item) == _ALL for item in self._items)

    def signature(self, function: Callable[..., Any]) -> Signature:
        """The text's tensors and scalars, in the order of the function's parameters.

        The signature has no limits on sizes yet. `limited` adds them.
        """
        items = self._tensor_items
        tensors = [parse_tensor(item) for item in items]
        axis_words = [item.words()[: len(x.axes)] for item, x in zip(items, tensors, strict=True)]
        slips.check_dimensions(axis_words)
        dimensions = names_in(tensor.axes for tensor in tensors)
        slips.check_choices(self._items, dimensions)
        arguments = arguments_for(parameters_of(function), items, self._assignments, dimensions)
        axes = {axis.names for tensor in tensors for axis in tensor.axes}
        for item, tensor in zip(items, tensors, strict=True):
            if tensor.index and tensor.index.names and tensor.index.names not in axes:
                item.refuse("`index` needs a number, or a dimension that is an axis of some input")
        names = [argument.name for argument in arguments if not argument.values]
        named = [replace(x, name=name) for x, name in zip(tensors, names, strict=True)]
        return Signature(tuple(arguments), tuple(named), dict.fromkeys(dimensions, AllowedSizes()))

    def with_scalars(self, inferred: Signature, function: Callable[..., Any]) -> Signature:
        """An inferred signature, with the text's values for scalars in place of the examples'."""
        arguments = {argument.name: argument for argument in inferred.arguments}
        names = {*arguments, *(parameter.name for parameter in parameters_of(function))}
        for scalar in self._assignments:
            if scalar.name in inferred.allowed or scalar.name not in names:
                continue  # it is read as a limit
            known = arguments.get(scalar.name)
            if known and not known.values:
                scalar.item.refuse(f"{scalar.name} is a tensor")
            arguments[scalar.name] = Argument(
                scalar.name, by_keyword=known is None, values=scalar_values(scalar)
            )
        return replace(inferred, arguments=tuple(arguments.values()))

    def limited(self, signature: Signature, state_names: Collection[str] = ()) -> Signature:
        """The signature with the text's limits, and without the parameters that `keep` names.

        `state_names` are those of all the module's parameters and buffers. `keep` may name any of
        them, since it is not known beforehand which buffers must be inputs.
        """
        kept = self._kept(state_names)
        varied = tuple(tensor for tensor in signature.parameters if tensor.name not in kept)
        result = replace(signature, tensors=signature.tensor_arguments + varied)
        allowed = dict(signature.allowed)
        for name, limits in self.limits(signature).items():
            allowed[name] = limits.applied_to(allowed[name])
        # `keep` may have removed the only inputs that show a dimension's size. A case could not
        # record that size, so it is fixed.
        for name in result.hidden_dimensions - signature.hidden_dimensions:
            allowed[name] = AllowedSizes.only(allowed[name].at_least(_HIDDEN_SIZE))
        return replace(result, allowed=allowed)

    def limits(self, signature: Signature) -> dict[str, DimensionLimits]:
        """The text's limits, by dimension. A dimension that has none is not in the result."""
        scalar_names = {scalar.name for scalar in signature.scalars} - signature.allowed.keys()
        scalars = [item for item, name, _ in self._assignments if name in scalar_names]
        items = [
            item
            for item in self._items
            if not is_tensor(item) and kept_pattern(item) is None and item not in scalars
        ]
        return limits_in(items, signature.allowed)

    def _kept(self, state_names: Collection[str]) -> set[str]:
        """The names, among `state_names`, that match a pattern of `keep`."""
        kept = set()
        for item in self._items:
            pattern = kept_pattern(item)
            if pattern is None:
                continue
            matching = {name for name in state_names if fnmatchcase(name, pattern)}
            if not matching and pattern != _ALL:
                item.refuse(unknown("parameter of a module", pattern, state_names))
            kept |= matching
        return kept
