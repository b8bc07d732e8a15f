"""Reading and writing ledgers, which say what became of each case of a test.

A case list names cases by number, as in "3 7-9". With counts, "3:12,5 7-9:40" gives 12 to case 3,
5 to case 4, and 40 to each of 7, 8 and 9. A case that has no count has 1.

A long list may be packed, as "zlib:" and the compressed text in base64.
"""

import base64
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

from opcert.reports.records import Draw, FailingCases, FailureKind, Ledger, Result, Severity
from opcert.specs.errors import InputError

#: A planned case has a number. The others have a word.
CaseName = int | str
#: The search for the worst error counts as one case, since its cases follow from the kernel.
SEARCH = "search"
#: These start the names of stored examples: those of --examples, and those left in --out.
GIVEN_EXAMPLE, LEFT_EXAMPLE = "given_", "left_"

_NUMBERED = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?(?::(\d+(?:,\d+)*))?")
_NAMED = re.compile(r"([a-z]\w*)(?::(\d+))?")
#: From this many equal counts in a row, a range is shorter than listing them.
_SHORTEST_RANGE = 5
#: Nobody reads a longer list than this.
_LONGEST_PLAIN = 120
_PACKED, _MOST_UNPACKED = "zlib:", 1 << 22


class Wrong(NamedTuple):
    """One way to go wrong."""

    kind: FailureKind
    #: None for what a waiver excuses.
    severity: Severity | None

    @property
    def grade(self) -> int:
        return self.severity.grade if self.severity else -1


#: For one case, how many elements went wrong in each way. A failure with no elements counts 1.
Faults = Counter[Wrong]


@dataclass
class Cases:
    """A ledger, in the form in which it is filled in and looked up."""

    judged: set[CaseName] = field(default_factory=set)
    declined: set[CaseName] = field(default_factory=set)
    failing: dict[CaseName, Faults] = field(default_factory=dict)
    unsteady: set[FailureKind] = field(default_factory=set)
    confirmed: set[CaseName] = field(default_factory=set)

    @classmethod
    def of(cls, ledger: Ledger) -> "Cases":
        failing = defaultdict[CaseName, Faults](Counter)
        for line in ledger.failing:
            for name, count in read_cases(line.cases).items():
                failing[name][Wrong(line.kind, line.severity)] += count
        lists = ledger.judged, ledger.declined, ledger.confirmed
        judged, declined, confirmed = (set(read_cases(text)) for text in lists)
        return cls(judged, declined, dict(failing), set(ledger.unsteady), confirmed)

    def faults(self, name: CaseName) -> Faults:
        return self.failing.get(name) or Counter()

    def ledger(self, draw: Draw | None = None) -> Ledger:
        lines = defaultdict[Wrong, dict[CaseName, int]](dict)
        for name, faults in self.failing.items():
            for wrong, count in faults.items():
                lines[wrong][name] = count
        worst_first = sorted(lines, key=lambda wrong: (-wrong.grade, wrong.kind))
        failing = tuple(FailingCases(*wrong, counted_list(lines[wrong])) for wrong in worst_first)
        judged, declined = case_list(self.judged), case_list(self.declined)
        unsteady, confirmed = tuple(sorted(self.unsteady)), case_list(self.confirmed)
        return Ledger(judged, declined, failing, unsteady, draw, confirmed)


def joined(a: Ledger, b: Ledger) -> Ledger:
    """For two parts of one test, which ran different cases."""
    judged, declined = f"{a.judged} {b.judged}", f"{a.declined} {b.declined}"
    return Cases.of(
        Ledger(judged, declined, a.failing + b.failing, a.unsteady + b.unsteady)
    ).ledger()


def case_list(names: Iterable[CaseName]) -> str:
    return counted_list(dict.fromkeys(names, 1))


def counted_list(counts: Mapping[CaseName, int]) -> str:
    numbers = sorted(name for name in counts if isinstance(name, int))
    words: list[str] = []
    for _, places in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        words += _words_for([(number, counts[number]) for _, number in places])
    for name in sorted(name for name in counts if isinstance(name, str)):
        words.append(_word(name, [counts[name]]))
    return " ".join(words)


def _words_for(neighbours: list[tuple[int, int]]) -> Iterator[str]:
    """For cases whose numbers follow each other, each with its count."""
    stretches = [list(equal) for _, equal in groupby(neighbours, lambda pair: pair[1])]

    def is_range(stretch: list[tuple[int, int]]) -> bool:
        return len(stretch) >= (_SHORTEST_RANGE if len(stretches) > 1 else 2)

    for are_ranges, some in groupby(stretches, is_range):
        if are_ranges:
            yield from (_word(f"{one[0][0]}-{one[-1][0]}", [one[0][1]]) for one in some)
        else:
            listed = [pair for stretch in some for pair in stretch]
            yield _word(str(listed[0][0]), [count for _, count in listed])


def _word(place: str, counts: list[int]) -> str:
    return place if counts == [1] else f"{place}:{','.join(map(str, counts))}"


def packed(text: str) -> str:
    if len(text) <= _LONGEST_PLAIN:
        return text
    return _PACKED + base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def _unpacked(text: str) -> str:
    if not text.startswith(_PACKED):
        return text
    reader, data = zlib.decompressobj(), base64.b64decode(text.removeprefix(_PACKED))
    plain = reader.decompress(data, _MOST_UNPACKED)
    if not reader.eof:
        raise ValueError("a packed list of cases is cut short, or too long")
    return plain.decode()


def read_cases(text: str) -> dict[CaseName, int]:
    found: dict[CaseName, int] = {}
    for word in _unpacked(text).split():
        if named := _NAMED.fullmatch(word):
            found[named[1]] = int(named[2] or 1)
            continue
        match = _NUMBERED.fullmatch(word)
        if not match or (match[2] and ("," in word or int(match[2]) < int(match[1]))):
            raise ValueError(f"{word[:40]!r} is not part of a list of cases")
        first, counts = int(match[1]), [int(count) for count in (match[3] or "1").split(",")]
        if match[2]:
            counts *= int(match[2]) - first + 1
        found.update(enumerate(counts, first))
    return found


def check_ledger(result: Result, source: object) -> None:
    """For a result that comes from a file, which may have been edited."""
    try:
        if result.ledger:
            Cases.of(result.ledger)
        for failure in result.failures:
            read_cases(failure.case_list)
    except (ValueError, zlib.error) as error:
        raise InputError(f"{source}: {result.op} ({result.entry}): {error}") from None
