"""Reading --inputs, such as "... n, n float32, eps=1e-6; n<=4096". docs/inputs.md describes it."""

import ast
import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from fractions import Fraction
from math import inf
from typing import Any

from opcert.conformance.pairs.inputs import slips
from opcert.conformance.pairs.inputs.limits import narrowed
from opcert.conformance.pairs.inputs.signature import BATCH, Argument, Axis, Signature, Size, Tensor
from opcert.conformance.pairs.inputs.text import (
    ASSIGNMENT,
    COUNT,
    KEEP,
    NAME,
    Text,
    count_of,
    is_tensor,
    items_of,
)
from opcert.conformance.pairs.inputs.values import holds_some
from opcert.specs.dtypes import DTYPES, kind_of, usual_name
from opcert.specs.errors import unknown

_MOST_AXES = 8
#: For a dimension that only kept parameters have. It is past a warp, and leaves a tail.
_HIDDEN_SIZE = 37


def has_tensors(text: str) -> bool:
    slips.check_punctuation(items := items_of(text))
    return any(map(is_tensor, items))


def signature_of(text: str, function: Callable[..., Any]) -> Signature:
    """The tensors and scalars that the text names, in the order of the function's parameters.

    Limits on sizes are left for `limited`.
    """
    items = [(item, _tensor(item)) for item in items_of(text) if is_tensor(item)]
    slips.check_dimensions([item.words()[: len(tensor.axes)] for item, tensor in items])
    names = dict.fromkeys(name for _, t in items for axis in t.axes for name in axis.names)
    slips.check_choices(items_of(text), names)
    scalars = {}
    for item in items_of(text):
        if (match := ASSIGNMENT.fullmatch(str(item))) and match[1] not in names:
            if match[1] in scalars:
                item.refuse(f"{match[1]} is given twice; to try two values, join them with |")
            scalars[match[1]] = item, _values(item, match[2])
    arguments = _arguments(function, [item for item, _ in items], scalars, list(names))
    _check_assignments(text, parameters_of(function), arguments, list(names))
    own = (argument.name for argument in arguments if not argument.values)
    tensors = tuple(replace(t, name=name) for (_, t), name in zip(items, own, strict=True))
    signature = Signature(tuple(arguments), tensors, dict.fromkeys(names, Size()))
    alone = [axis.names for tensor in tensors for axis in tensor.axes] + [()]
    for item, tensor in items:
        if tensor.index and tensor.index.names not in alone:
            item.refuse("`index` needs a number, or a dimension that is an axis of some input")
    return signature


def with_scalars(signature: Signature, text: str, function: Callable[..., Any]) -> Signature:
    """An inferred signature, with the text's values for scalars in place of the examples' own."""
    arguments = {argument.name: argument for argument in signature.arguments}
    parameters = _names(parameters_of(function))
    for item in items_of(text):
        match = ASSIGNMENT.fullmatch(str(item))
        if not match or match[1] in signature.sizes or match[1] not in (*arguments, *parameters):
            continue
        known = arguments.get(match[1])
        if known and not known.values:
            item.refuse(f"{match[1]} is a tensor")
        arguments[match[1]] = Argument(match[1], not known, _values(item, match[2]))
    return replace(signature, arguments=tuple(arguments.values()))


def keeps_all(text: str) -> bool:
    return any(str(item).split() == ["keep", "*"] for item in items_of(text))


def _check_assignments(
    text: str,
    parameters: Sequence[inspect.Parameter],
    arguments: Sequence[Argument],
    dimensions: Sequence[str],
) -> None:
    """`n=4` may be a scalar or a limit, so its name must say which."""
    given = [argument.name for argument in arguments]
    left_out = [p.name for p in parameters if p.default is not p.empty and p.name not in given]
    for item in items_of(text):
        if not (match := ASSIGNMENT.fullmatch(str(item))):
            continue
        name = match[1]
        if name in dimensions and name in left_out:
            item.refuse(f"{name} is also a parameter of the reference; rename the dimension")
        is_known = name in dimensions or name in _names(parameters)
        if not is_known and name.lower() in map(str.lower, dimensions):  # **kwargs would take it
            item.refuse(unknown("dimension", name, dimensions))


def _tensor(item: Text) -> Tensor:
    words = item.words()
    count = next((k for k in range(len(words)) if _starts_option(words[k:])), len(words))
    if not count:
        words[0].refuse(
            f"`{words[0]}` follows a tensor's axes, with no comma between; for no axes, write ()"
        )
    axes = [] if [str(word) for word in words[:count]] == ["()"] else words[:count]
    for k, word in enumerate(axes):
        slips.check_axis(word, is_first=not k)
    return _checked(_with_options(Tensor("", tuple(map(_axis, axes))), words[count:]), item)


def _starts_option(words: Sequence[Text]) -> bool:
    text = str(words[0])
    if text in ("IN", "In"):  # which may be a dimension, as in "OUT IN"
        return len(words) > 1 and ".." in str(words[1])
    return text.lower() in slips.OPTIONS or usual_name(text) in DTYPES


def _with_options(tensor: Tensor, options: Sequence[Text]) -> Tensor:
    words, seen = iter(options), set()

    def after(word: Text, what: str) -> Text:
        return next(words, None) or word.refuse(f"`{word}` must be followed by {what}")

    for word in words:
        text = str(word).lower()
        if text in seen:
            word.refuse(f"`{word}` is given twice")
        seen.add(text)
        if text in slips.FLAGS:
            tensor = replace(tensor, **dict.fromkeys([text], True))  # type: ignore[arg-type]
        elif (dtype := usual_name(text)) in DTYPES:
            if kind_of(DTYPES[dtype]) == "complex":
                word.refuse("opcert cannot check complex tensors")
            if tensor.dtype:
                word.refuse("a tensor has one dtype; to test several, repeat --dtype")
            tensor = replace(tensor, dtype=dtype)
        elif text == "in":
            tensor = replace(tensor, range=_range(after(word, "a range, such as 0..1")))
        elif text == "index":
            tensor = replace(tensor, index=_axis(after(word, "the dimension that it indexes")))
        elif text == "or" and tensor.index:
            value = after(word, "an integer")
            if not re.fullmatch(r"-?\d{1,18}", str(value)):
                value.refuse("this should be an integer, such as -100")
            tensor = replace(tensor, also=int(str(value)))
        else:
            word.refuse(unknown("option or dtype", str(word), slips.OPTIONS))
    return tensor


def _checked(tensor: Tensor, item: Text) -> Tensor:
    dtype = tensor.dtype or ("int64" if tensor.index else "bool" if tensor.mask else None)
    if tensor.axes.count(Axis((BATCH,))) > 1:
        item.refuse("a tensor can have ... only once")
    if len(tensor.axes) > _MOST_AXES:
        item.refuse(f"a tensor can have at most {_MOST_AXES} axes")
    if bool(tensor.index) + bool(tensor.range) + tensor.mask > 1:
        item.refuse("give only one of `in`, `index` and `mask`")
    if tensor.index and dtype and DTYPES[dtype].kind not in "iu":
        item.refuse("indices need an integer dtype")
    if tensor.range and dtype and not holds_some(DTYPES[dtype], *tensor.range):
        item.refuse(f"this range holds no {dtype}")
    return replace(tensor, dtype=dtype)


def _axis(word: Text) -> Axis:
    if str(word) == BATCH:
        return Axis((BATCH,))
    parts = str(word).strip("()").replace("*", " ").split()
    if not parts or not all(re.fullmatch(rf"{NAME}|{COUNT}", part) for part in parts):
        word.refuse("an axis is a name, a number, a product such as (h d), or ...")
    factor = Fraction(1)
    for part in parts:
        factor *= count_of(word, part) if part[0].isdigit() else 1
    if not factor:
        word.refuse("a fixed size is 1 or more; for empty tensors, write a limit such as n>=0")
    return Axis(tuple(part for part in parts if not part[0].isdigit()), factor)


def _range(word: Text) -> tuple[float, float]:
    try:
        low, high = re.split(r"(?<!\.)\.\.(?!\.)", str(word))  # 0...5 might end at 5 or at .5
        ends = float(low or -inf), float(high or inf)
    except ValueError:
        word.refuse("a range is written as 0..1, or as 0.. with no upper end")
    if not ends[0] <= ends[1]:
        word.refuse("this range is empty")
    return ends


def _values(item: Text, text: str) -> tuple[Any, ...]:
    values = []
    for part in map(str.strip, text.split("|")):
        try:
            values.append(float(part) if part.lstrip("-") == "inf" else ast.literal_eval(part))
        except (ValueError, SyntaxError, MemoryError, RecursionError, TypeError):
            item.refuse(f"{part!r} is not a Python number, bool, None, tuple or quoted string")
    return tuple(values)


def _arguments(
    function: Callable[..., Any],
    tensors: Sequence[Text],
    scalars: dict[str, tuple[Text, tuple[Any, ...]]],
    dimensions: Sequence[str],
) -> list[Argument]:
    """By position as far as they can be, since a kernel may name its parameters otherwise."""
    parameters, left = parameters_of(function), dict(scalars)
    arguments, count, by_keyword = list[Argument](), 0, False
    for parameter in parameters:
        by_keyword |= parameter.kind is parameter.KEYWORD_ONLY
        if parameter.name in left:
            arguments.append(Argument(parameter.name, by_keyword, left.pop(parameter.name)[1]))
        elif parameter.kind is parameter.VAR_POSITIONAL:
            arguments += (Argument(f"x{k + 1}") for k in range(count, len(tensors)))
            count = len(tensors)
        elif parameter.kind is parameter.VAR_KEYWORD:
            arguments += (Argument(name, True, left.pop(name)[1]) for name in list(left))
        elif count < len(tensors) and not isinstance(parameter.default, int | float | str | tuple):
            arguments.append(Argument(parameter.name, by_keyword))
            count += 1
        elif parameter.default is parameter.empty and not left.keys() - _names(parameters):
            end = len(whole := tensors[0].whole)
            hint = f"add its axes, or a scalar as in {parameter.name}=1"
            Text(whole, end, end).refuse(f"the reference also takes {parameter.name!r}; {hint}")
        else:
            by_keyword = True
    for name, (item, _) in left.items():
        item.refuse(unknown("dimension or parameter", name, [*dimensions, *_names(parameters)]))
    if count < len(tensors):
        takes = "1 tensor" if count == 1 else f"{count} tensors"
        hint = 'a comma starts a new one, so a matrix is "m n"'
        tensors[count].refuse(f"the reference takes only {takes}; {hint}")
    return arguments


def _names(parameters: Sequence[inspect.Parameter]) -> list[str]:
    return [parameter.name for parameter in parameters]


def parameters_of(function: Callable[..., Any]) -> list[inspect.Parameter]:
    """A module's are those of its `forward`. One of PyTorch's built-in functions takes anything."""
    try:
        return list(inspect.signature(getattr(function, "forward", function)).parameters.values())
    except ValueError:
        return parameters_of(lambda *tensors, **scalars: None)


def limited(signature: Signature, text: str) -> Signature:
    """With the text's limits on sizes, and without the parameters that it keeps as they are."""
    limits, parameters = [], signature.parameters
    scalars = {one.name for one in signature.arguments if one.values} - signature.sizes.keys()
    for item in items_of(text):
        assigned = ASSIGNMENT.fullmatch(str(item))
        if keep := KEEP.fullmatch(str(item)):
            pattern, names = keep[1], [one.name for one in signature.parameters]
            if not any(fnmatchcase(name, pattern) for name in names):
                item.refuse(unknown("parameter of a module", pattern, names))
            parameters = tuple(one for one in parameters if not fnmatchcase(one.name, pattern))
        elif not is_tensor(item) and not (assigned and assigned[1] in scalars):
            limits.append(item)
    sizes = narrowed(signature.sizes, limits)
    kept = replace(signature, tensors=signature.tensors[: signature.tensor_arguments] + parameters)
    for name in kept.hidden - signature.hidden:  # no case could say which size it has
        sizes[name] = Size(choices=(sizes[name].at_least(_HIDDEN_SIZE),))
    return replace(kept, sizes=sizes)
