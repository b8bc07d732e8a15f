"""Catching likely mistakes in --inputs, and saying what to write instead.

Nearly any word can name a dimension. So without these checks, `m n contiguous` would be read as a
tensor of three axes, and `MxN` as one of a single axis. A name in parentheses is always a
dimension, which lets a user keep a name that is refused here.

Each check raises an InputError, through `refuse`, that points at the mistake.
"""

import re
from collections.abc import Collection, Sequence
from difflib import get_close_matches
from itertools import pairwise

from opcert.conformance.pairs.inputs.items import ASSIGNMENT
from opcert.reference.domain.axes import BATCH
from opcert.reference.domain.text import COUNT, NAME, TextSpan
from opcert.specs.dtypes import DTYPES
from opcert.specs.errors import unknown

#: The words that may follow a tensor's axes.
OPTIONS = ("mask", "strided", "constant", "in", "index", *DTYPES)

_SPACES = 'put spaces between axes and commas between tensors, as in "m k, k n"'
#: A pattern for each slip, with its advice. Each is tried at the start of each item.
_PUNCTUATION = {
    # n<=1,024
    r"[^,;\n(]*[<>=]\s*\d{1,3},\d{3}\b": "write a number without commas, and join several with |",
    # m n -> n
    r"[^,;\n='\"]*->": "give only the inputs; the outputs are those of the reference",
    # m n n<=64
    rf"[\w. ]*[\w.] +{NAME} *[<>=%]": "a comma or a semicolon is missing here",
    # x: m n, or x[m, n]
    rf"{NAME} *[:\[]": "tensors have no names; give only their axes, in the order of the call",
    # [m, n], (m, n), or m×n
    r"\[|\([^)]*,|[^,;\n='\"]*\N{MULTIPLICATION SIGN}": _SPACES,
    # m n, 1e-6
    r"(True|False|None|-?\d*\.\d+|-?[\d.]+e-?\d+|-\d+) *([,;\n]|$)": (
        "give a scalar by name, as in eps=1e-6"
    ),
}
_LIKE_A_DTYPE = re.compile(
    r"(b?float|u?int|complex|fp|bf|tf)_?\d+\w*|[fiu](8|16|32|64)|e[45]m[23]\w*"
    r"|bfloat|uint|complex|integer|boolean|short|single|(torch|numpy|np|jnp|tl)\.\w+",
    re.IGNORECASE,
)
#: A pattern for each kind of word that looks like an option but is none, with its advice.
_DESCRIPTIONS = {
    r"contig(uous)?|row_?major": "a tensor is contiguous unless it is `strided`",
    r"non_?contig(uous)?|transposed?|col(umn)?_?major|channels_last|broadcast": (
        "for views and other layouts, write `strided`"
    ),
    r"positive|negative|non_?neg(ative)?|non_?zero|finite|randn?|random": (
        "for a range of values, write `in`, as in `n in 0..1`"
    ),
    r"const|no_?grad|requires_grad": "a float gets a gradient unless it is `constant`",
    r"cpu|cuda|gpu": "give the device with --device",
    r"scalar": "a tensor with no axes is (), and a number is given by name, as in eps=1e-6",
    r"optional": "to leave a tensor out, give it by name, as in bias=None",
    r"keep": "`keep` must be followed by a parameter's name, or by *",
    r"none|any|tensor|matrix|vector": "give each axis a name of its own, as in `m n`",
    r"and|by|[nb]cd?hw|[nb]d?hwc|bh[nst]d|b[nst]hd": _SPACES,
}
#: A letter, a number or a usual word for a size. An x between two of them means "by".
_SIZE = re.compile(
    r"[a-z]\d*|\d+|(_?(batch|bs|rows?|cols?|columns|seq|len|dim|size|hidden|heads?|tokens|vocab"
    r"|features|channels|classes|height|width|model|in|out|num|[nd]_))+",
    re.IGNORECASE,
)
#: Usual names that are an x between two letters.
_WORDS_WITH_X = ("exp", "ext")
#: A name is taken for a misspelt option if it is this similar to one, on difflib's scale of 0 to 1.
_MISSPELT = 0.8


def check_punctuation(items: Sequence[TextSpan]) -> None:
    """Refuses an item that starts with one of the mistakes in `_PUNCTUATION`."""
    for item in items:
        for slip, advice in _PUNCTUATION.items():
            if re.compile(slip).match(item.whole, item.start):
                item.refuse(advice)


def check_axis(word: TextSpan, is_first: bool) -> None:
    """Refuse a word that was meant as an option, or as several axes."""
    text = str(word)
    if _LIKE_A_DTYPE.fullmatch(text):
        word.refuse(unknown("option or dtype", text, OPTIONS))
    otherwise = f"If this is one dimension, write ({text})"
    for pattern, advice in _DESCRIPTIONS.items():
        if re.fullmatch(pattern, text, re.IGNORECASE):
            word.refuse(f"{advice}. {otherwise}")
    if axes := _joined_by_x(text):
        advice = f"did you mean the axes `{' '.join(axes)}`?"
        word.refuse(f"{advice} {otherwise}" if re.fullmatch(NAME, text) else advice)
    long_options = [option for option in OPTIONS if option != "in"]  # `cin` is a usual name
    close = get_close_matches(text.lower(), long_options, n=1, cutoff=_MISSPELT)
    if close and not is_first and re.fullmatch(NAME, text):
        word.refuse(f"did you mean `{close[0]}`? {otherwise}")


def _joined_by_x(text: str) -> list[str]:
    """The axes in `MxN` or `32x768`, and none in `max_len` or `ctx`."""
    parts = re.split("_?[xX]_?", text)
    if len(parts) < 2 or text.lower() in _WORDS_WITH_X:
        return []
    if all(map(_SIZE.fullmatch, parts)):
        return parts
    return text.split("x") if re.fullmatch(r"[A-Z\d_]+(x[A-Z\d_]+)+", text) else []


def check_dimensions(tensors: Sequence[Sequence[TextSpan]]) -> None:
    """Refuses the mistakes that show only when all axes are seen together.

    Each tensor is given as the words of its axes.
    """
    uses = [(name, word) for axes in tensors for word in axes for name in _names_in(word)]
    spellings: dict[str, str] = {}
    for name, word in uses:
        first = spellings.setdefault(name.lower(), name)
        if first != name:
            word.refuse(f"{first} and {name} differ only in case; spell them alike, or rename one")
    blanks = [word for _, word in uses if str(word) == "_"]
    if len(blanks) > 1:
        blanks[1].refuse("axes of one name have one size, so give each _ a name of its own")
    if "y" not in spellings:  # if there is a y too, x is a dimension and does not mean "by"
        _check_x([word for name, word in uses if name.lower() == "x"], tensors)
    for axes in tensors:
        named = _without_batch(axes)
        if len(named) == 1:
            _check_only_axis(named[0], _used_as_axes(tensors))


def _used_as_axes(tensors: Sequence[Sequence[TextSpan]]) -> set[str]:
    """The dimensions that are an axis alone, or are in a tensor with several axes."""
    names = set()
    for axes in tensors:
        has_several = len(_without_batch(axes)) > 1
        for word in axes:
            is_one_name = re.fullmatch(NAME, str(word).strip("( )"))
            if has_several or is_one_name:
                names.update(_names_in(word))
    return names


def _without_batch(axes: Sequence[TextSpan]) -> list[TextSpan]:
    return [word for word in axes if str(word) != BATCH]


def _names_in(word: TextSpan) -> list[str]:
    return re.findall(NAME, str(word))


def _check_x(uses: Sequence[TextSpan], tensors: Sequence[Sequence[TextSpan]]) -> None:
    """Refuses `m x n`: an x that only ever stands between two sizes was meant as "by".

    `uses` are the axes in which the name x appears.
    """
    inner = [word for axes in tensors for word in axes[1:-1] if str(word).lower() == "x"]
    inner += [word for word in uses if re.search(r"\w\s+[xX]\s+\w", str(word))]
    if uses and all(word in inner for word in uses):
        uses[0].refuse("put only spaces between axes. If x is a dimension, write (x)")


def _check_only_axis(word: TextSpan, elsewhere: Collection[str]) -> None:
    """Refuses a tensor whose only axis is a product, like `m*n`, since it may mean `m n`.

    `(m n)` is accepted if m or n is in `elsewhere`, the dimensions that other axes use. So is a
    product in parentheses with only one name, such as `(2 d)`.
    """
    text, names = str(word), _names_in(word)
    factors = " ".join(re.findall(rf"{NAME}|{COUNT}", text))
    if " " not in factors:
        return
    if not text.startswith("("):
        word.refuse(f"write `{factors}` for several axes, or `({factors})` for one of that size")
    if len(names) != 1 and not any(name in elsewhere for name in names):
        word.refuse(f"this is one axis, whose size is a product; for several, write `{factors}`")


def check_choices(items: Sequence[TextSpan], dimensions: Collection[str]) -> None:
    """Refuses `n=32,64`, which was meant as `n=32|64`. The 64 would be read as a tensor."""
    for item, following in pairwise(items):
        assigned = ASSIGNMENT.fullmatch(str(item))
        is_listed = item.whole[item.end : following.start].strip() == ","
        if assigned and assigned[1] in dimensions and is_listed and str(following).isdigit():
            following.refuse(f"join several sizes with |, as in {assigned[1]}=32|64")
