"""The sizes that one dimension of a pair may have."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

#: Where the sizes end if there is no upper limit. It is far past any size that can be run.
_UNLIMITED = 1 << 40
#: Sizes that are out of range are spread over this many of the nearest allowed ones.
_SPREAD = 4
#: If the allowed sizes are further apart than this, spreading would make cases much larger.
_WIDEST_SPREAD_STEP = 32


@dataclass(frozen=True)
class AllowedSizes:
    """The multiples of `multiple` from `low` to `high`, both included. None is no upper limit."""

    low: int = 1
    high: int | None = None
    multiple: int = 1
    #: If this is not empty, the size is one of these.
    choices: tuple[int, ...] = ()

    @classmethod
    def only(cls, size: int) -> "AllowedSizes":
        return cls(choices=(size,))

    def admits(self, size: int) -> bool:
        """Whether this size is allowed."""
        is_listed = not self.choices or size in self.choices
        is_in_range = self.low <= size and (self.high is None or size <= self.high)
        return is_listed and is_in_range and size % self.multiple == 0

    def text(self, name: str) -> str:
        """The limits of the dimension `name`, as --inputs takes them."""
        if self.choices:
            return f"{name}={'|'.join(map(str, self.options))}"
        ends = name
        if self.low not in (1, self.multiple):
            ends = f"{self.low}<={ends}"
        if self.high:
            ends = f"{ends}<={self.high}"
        limits = [] if ends == name else [ends]
        if self.multiple > 1:
            limits.append(f"{name}%{self.multiple}==0")
        return ", ".join(limits)

    @cached_property
    def options(self) -> Sequence[int]:
        """All the sizes, in ascending order."""
        if self.choices:
            return sorted(filter(self.admits, set(self.choices)))
        first = self.low + -self.low % self.multiple
        end = _UNLIMITED if self.high is None else self.high + 1
        return range(first, end, self.multiple)

    @property
    def least(self) -> int:
        return self.options[0]

    @property
    def is_fixed(self) -> bool:
        return len(self.options) == 1

    def at_least(self, size: int) -> int:
        """The smallest allowed size that is >= `size`, or the largest one if there is none."""
        options = self.options
        if isinstance(options, range):
            rounded_up = size + -size % self.multiple
            return min(max(rounded_up, options[0]), options[-1])
        return next((option for option in options if option >= size), options[-1])

    def nearest(self, size: int) -> int:
        """Like `at_least`, but sizes that are out of range do not all become the same one.

        With the limit n>=16, the sizes 1, 2, 3, 4 and 5 become 16, 17, 18, 19 and 16.
        """
        options = self.options
        spread = min(_SPREAD, len(options)) if self.multiple <= _WIDEST_SPREAD_STEP else 1
        if 0 < size < options[0]:
            return options[(size - 1) % spread]
        if size > options[-1] and not self.choices:
            return options[-1 - size % spread]
        return self.at_least(size)
