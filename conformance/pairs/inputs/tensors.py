"""Reading one tensor of --inputs: its axes, and then options such as `int8 in -8..7`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import inf

from opcert.conformance.pairs.inputs import slips
from opcert.conformance.pairs.inputs.signature import TensorInput
from opcert.conformance.pairs.inputs.values import holds_some
from opcert.reference.domain.axes import parse_axis, parse_shape
from opcert.reference.domain.forms import MAX_RANK
from opcert.reference.domain.text import TextSpan
from opcert.specs.dtypes import DTYPES, kind_of, usual_name
from opcert.specs.errors import unknown


def parse_tensor(item: TextSpan) -> TensorInput:
    """Reads one tensor. Its name is empty, until it is matched to a parameter of the reference."""
    words = item.words()
    first_option = next((k for k in range(len(words)) if _starts_option(words[k:])), len(words))
    if first_option == 0:
        words[0].refuse(
            f"`{words[0]}` follows a tensor's axes, with no comma between; for no axes, write ()"
        )
    for k, word in enumerate(words[:first_option]):
        slips.check_axis(word, is_first=k == 0)
    tensor = TensorInput("", parse_shape(item, words[:first_option]))
    tensor = _with_options(tensor, words[first_option:])
    if tensor.index and not tensor.dtype:
        tensor = replace(tensor, dtype="int64")
    if tensor.mask and not tensor.dtype:
        tensor = replace(tensor, dtype="bool")
    _check(tensor, item)
    return tensor


def _starts_option(words: Sequence[TextSpan]) -> bool:
    """Whether the first of these words is an option or a dtype, and not an axis."""
    text = str(words[0])
    if text in ("IN", "In"):  # which may be a dimension, as in "OUT IN"
        return len(words) > 1 and ".." in str(words[1])
    return text.lower() in slips.OPTIONS or usual_name(text) in DTYPES


def _with_options(tensor: TensorInput, options: Sequence[TextSpan]) -> TensorInput:
    words = iter(options)
    seen = set()
    for word in words:
        text = str(word).lower()
        if text in seen:
            word.refuse(f"`{word}` is given twice")
        seen.add(text)
        tensor = _with_option(tensor, word, words)
    return tensor


def _with_option(tensor: TensorInput, word: TextSpan, rest: Iterator[TextSpan]) -> TensorInput:
    """The tensor with the option `word` set. An option's value is the next word of `rest`."""

    def value(what: str) -> TextSpan:
        return next(rest, None) or word.refuse(f"`{word}` must be followed by {what}")

    match str(word).lower():
        case "mask":
            return replace(tensor, mask=True)
        case "strided":
            return replace(tensor, strided=True)
        case "constant":
            return replace(tensor, constant=True)
        case "in":
            return replace(tensor, range=_range(value("a range, such as 0..1")))
        case "index":
            return replace(tensor, index=parse_axis(value("the dimension that it indexes")))
        case "or" if tensor.index:
            return replace(tensor, ignore_index=_integer(value("an integer")))
    dtype = usual_name(str(word).lower())
    if dtype not in DTYPES:
        word.refuse(unknown("option or dtype", str(word), slips.OPTIONS))
    if kind_of(DTYPES[dtype]) == "complex":
        word.refuse("opcert cannot check complex tensors")
    if tensor.dtype:
        word.refuse("a tensor has one dtype; to test several, repeat --dtype")
    return replace(tensor, dtype=dtype)


def _check(tensor: TensorInput, item: TextSpan) -> None:
    """Refuses a tensor that has too many axes, or whose options contradict each other."""
    if len(tensor.axes) > MAX_RANK:
        item.refuse(f"a tensor can have at most {MAX_RANK} axes")
    kinds_of_values = [kind for kind in (tensor.range, tensor.index, tensor.mask) if kind]
    if len(kinds_of_values) > 1:
        item.refuse("give only one of `in`, `index` and `mask`")
    if not tensor.dtype:
        return
    if tensor.index and DTYPES[tensor.dtype].kind not in "iu":
        item.refuse("indices need an integer dtype")
    if tensor.range and not holds_some(DTYPES[tensor.dtype], *tensor.range):
        item.refuse(f"this range holds no {tensor.dtype}")


def _integer(word: TextSpan) -> int:
    if not re.fullmatch(r"-?\d{1,18}", str(word)):  # int64 holds any 18 digits
        word.refuse("this should be an integer, such as -100")
    return int(str(word))


def _range(word: TextSpan) -> tuple[float, float]:
    try:
        low, high = re.split(r"(?<!\.)\.\.(?!\.)", str(word))  # 0...5 might end at 5 or at .5
        ends = float(low or -inf), float(high or inf)
    except ValueError:
        word.refuse("a range is written as 0..1, or as 0.. with no upper end")
    if not ends[0] <= ends[1]:
        word.refuse("this range is empty")
    return ends
