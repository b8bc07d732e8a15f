"""The limits on sizes in --inputs, such as n<=4096.

A size must meet all of the user's limits on its dimension. The user's lower or upper limit replaces
the one that was inferred, so that a test can go above the size that a KernelBench problem states.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from math import lcm

from opcert.conformance.pairs.inputs.allowed import AllowedSizes
from opcert.conformance.pairs.inputs.items import ASSIGNMENT
from opcert.reference.domain.axes import BATCH
from opcert.reference.domain.text import COUNT, NAME, TextSpan, count_of
from opcert.specs.errors import unknown

#: As in 2<=n<64, where either end may be left out. The name may be `...`, for the batch axes.
_ENDS = re.compile(
    rf"(?:(?P<left>{COUNT})(?P<left_sign><=?))?"
    rf"(?P<name>{NAME}|\.\.\.)"
    rf"(?:(?P<right_sign><=?|>=?)(?P<right>{COUNT}))?"
)
#: As in n%8==0, or just n%8.
_MULTIPLE = re.compile(rf"({NAME})%({COUNT})(?:==?0)?")
_POWERS_OF_TWO = frozenset(1 << k for k in range(32))


@dataclass
class DimensionLimits:
    """All that the user has said of one dimension."""

    name: str
    #: The pieces of the text that said it, for an error to point at.
    items: list[TextSpan] = field(default_factory=list)
    # Each limit adds to some of these four lists, and a size must meet everything in them.
    lows: list[int] = field(default_factory=list)
    highs: list[int] = field(default_factory=list)
    multiples: list[int] = field(default_factory=list)
    choices: list[frozenset[int]] = field(default_factory=list)

    def applied_to(self, inferred: AllowedSizes) -> AllowedSizes:
        """The sizes that these limits leave. Raises InputError if they leave none."""
        choices = frozenset.intersection(*self.choices) if self.choices else inferred.choices
        allowed = AllowedSizes(
            low=max(self.lows, default=inferred.low),
            high=min(self.highs, default=inferred.high),
            multiple=lcm(inferred.multiple, *self.multiples),
            choices=tuple(sorted(choices)),
        )
        choices_conflict = bool(self.choices) and not choices
        if choices_conflict or not allowed.options or allowed.options[-1] == 0:
            others = [*map(str, self.items[:-1]), inferred.text(self.name)]
            beside = f", beside {', '.join(filter(None, others))}" if any(others) else ""
            self.items[-1].refuse(f"this leaves {self.name} no size of 1 or more{beside}")
        return allowed

    def add_multiple(self, item: TextSpan, text: str) -> None:
        """For n%8==0, where `text` is "8"."""
        multiple = count_of(item, text)
        if multiple == 0:
            item.refuse("no size is a multiple of 0")
        self.multiples.append(multiple)

    def add_choices(self, item: TextSpan, text: str) -> None:
        """For n=32|64 or n=2^k, where `text` is what follows the =."""
        if text.lower() == "2^k":
            self.choices.append(_POWERS_OF_TWO)
            return
        if not re.fullmatch(rf"{COUNT}(\|{COUNT})*", text):
            name = self.name
            item.refuse(f"{name} is a dimension, so give it whole numbers, as in {name}=32|64")
        choices = frozenset(count_of(item, part) for part in text.split("|"))
        self.choices.append(choices)
        # Listed sizes replace the inferred ends too, which might otherwise rule them out.
        self.lows.append(min(choices))
        self.highs.append(max(choices))

    def add_ends(self, item: TextSpan, match: re.Match[str]) -> None:
        """For a lower limit, an upper limit or both, as in 2<=n<64. `match` is one of `_ENDS`."""
        if match["left"]:  # 2<n is n>2
            sign = ">" if match["left_sign"] == "<" else ">="
            self._add_end(sign, count_of(item, match["left"]))
        if match["right"]:
            self._add_end(match["right_sign"], count_of(item, match["right"]))
        if self.name == BATCH and max(self.lows, default=0) > 1:
            item.refuse("... can have only an upper limit, or the lower limit 0")

    def _add_end(self, sign: str, size: int) -> None:
        """For one comparison with the dimension on the left, as in n>2."""
        match sign:
            case ">":
                self.lows.append(size + 1)
            case ">=":
                self.lows.append(size)
            case "<":
                self.highs.append(size - 1)
            case "<=":
                self.highs.append(size)


def limits_in(items: Sequence[TextSpan], dimensions: Collection[str]) -> dict[str, DimensionLimits]:
    """Reads the items, each of which is a limit. The result has only the dimensions they name."""
    found: dict[str, DimensionLimits] = {}

    def limits_of(name: str, item: TextSpan) -> DimensionLimits:
        if name not in dimensions:
            item.refuse(unknown("dimension", name, dimensions))
        limits = found.setdefault(name, DimensionLimits(name))
        limits.items.append(item)
        return limits

    for item in items:
        without_spaces = re.sub(r"\s*([^\w\s])\s*", r"\1", str(item))
        text = without_spaces.replace("**", "^")
        if match := _MULTIPLE.fullmatch(text):
            name, multiple = match.groups()
            limits_of(name, item).add_multiple(item, multiple)
        elif match := ASSIGNMENT.fullmatch(text):
            name, choices = match.groups()
            limits_of(name, item).add_choices(item, choices)
        elif match := _ENDS.fullmatch(text):
            limits_of(match["name"], item).add_ends(item, match)
        else:
            item.refuse("a limit is written as n<=4096, 2<=n<=64, n%8==0, n=64, n=32|64 or n=2^k")
    return found
