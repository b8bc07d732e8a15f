"""The limits on sizes in --inputs, such as n<=4096.

All of the user's limits on a dimension hold together. An end that they give replaces the one that
was inferred, so that they can raise the size that a KernelBench problem states.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import lcm

from opcert.conformance.pairs.inputs.signature import BATCH, Size
from opcert.conformance.pairs.inputs.text import ASSIGNMENT, COUNT, NAME, Text, count_of
from opcert.specs.errors import unknown

_ENDS = re.compile(rf"(?:({COUNT})(<=?))?({NAME}|\.\.\.)(?:(<=?|>=?)({COUNT}))?")
_MULTIPLE = re.compile(rf"({NAME})%({COUNT})(?:==?0)?")
_POWERS_OF_TWO = frozenset(1 << k for k in range(32))


@dataclass
class _Limits:
    """What the user has said of one dimension."""

    items: list[Text] = field(default_factory=list)
    lows: list[int] = field(default_factory=list)
    highs: list[int] = field(default_factory=list)
    multiples: list[int] = field(default_factory=list)
    choices: list[frozenset[int]] = field(default_factory=list)

    def applied_to(self, name: str, inferred: Size) -> Size:
        choices = frozenset.intersection(*self.choices) if self.choices else inferred.choices
        size = replace(
            inferred,
            low=max(self.lows, default=inferred.low),
            high=min(self.highs, default=inferred.high),
            multiple=lcm(inferred.multiple, *self.multiples),
            choices=tuple(sorted(choices)),
        )
        if (self.choices and not choices) or not (size.options and size.options[-1]):
            others = [*map(str, self.items[:-1]), inferred.text(name)]
            beside = f", beside {', '.join(filter(None, others))}" if any(others) else ""
            self.items[-1].refuse(f"this leaves {name} no size of 1 or more{beside}")
        return size


def narrowed(sizes: Mapping[str, Size], items: Sequence[Text]) -> dict[str, Size]:
    """The sizes, with the limit of each item."""
    limits: dict[str, _Limits] = {}
    for item in items:
        text = re.sub(r"\s*([^\w\s])\s*", r"\1", str(item)).replace("**", "^")
        match = _MULTIPLE.fullmatch(text) or ASSIGNMENT.fullmatch(text) or _ENDS.fullmatch(text)
        if not match:
            item.refuse("a limit is written as n<=4096, 2<=n<=64, n%8==0, n=64, n=32|64 or n=2^k")
        name = match[3] if match.re is _ENDS else match[1]
        if name not in sizes:
            item.refuse(unknown("dimension", name, sizes))
        given = limits.setdefault(name, _Limits())
        given.items.append(item)
        if match.re is _MULTIPLE:
            _add_multiple(given, item, match[2])
        elif match.re is ASSIGNMENT:
            _add_choices(given, item, name, match[2])
        else:
            _add_ends(given, item, match)
    return {**sizes, **{name: one.applied_to(name, sizes[name]) for name, one in limits.items()}}


def _add_multiple(limits: _Limits, item: Text, text: str) -> None:
    if not (multiple := count_of(item, text)):
        item.refuse("no size is a multiple of 0")
    limits.multiples.append(multiple)


def _add_choices(limits: _Limits, item: Text, name: str, text: str) -> None:
    if text.lower() == "2^k":
        limits.choices.append(_POWERS_OF_TWO)
        return
    if not re.fullmatch(rf"{COUNT}(\|{COUNT})*", text):
        item.refuse(f"{name} is a dimension, so give it whole numbers, as in {name}=32|64")
    choices = frozenset(count_of(item, part) for part in text.split("|"))
    limits.choices.append(choices)
    limits.lows.append(min(choices))
    limits.highs.append(max(choices))


def _add_ends(limits: _Limits, item: Text, match: re.Match[str]) -> None:
    left, left_sign, name, right_sign, right = match.groups()
    if left:
        limits.lows.append(count_of(item, left) + (1 if left_sign == "<" else 0))
    if right_sign in (">", ">="):
        limits.lows.append(count_of(item, right) + (1 if right_sign == ">" else 0))
    elif right_sign:
        limits.highs.append(count_of(item, right) - (1 if right_sign == "<" else 0))
    if name == BATCH and max(limits.lows, default=0) > 1:
        item.refuse("... can have only an upper limit, or the lower limit 0")
