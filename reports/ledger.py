"""Reading and writing ledgers, which say what became of each case of a test.

A later run of the same cases compares its ledger with this one, to tell new faults from known ones.
A ledger has a list of the cases that were judged, of those that were declined, and of those that
went wrong in each way.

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

from opcert.reports.records import CaseSeed, FailingCases, FailureKind, Ledger, Result, Severity
from opcert.specs.errors import InputError

#: A planned case is named by its number. The search and stored examples are named by a word.
CaseName = int | str
#: The name of the search for the worst error. The whole search counts as one case, because its
#: calls depend on the kernel's outputs and so differ between runs.
SEARCH = "search"
#: These start the names of stored examples: those of --examples, and those left in --out.
GIVEN_EXAMPLE, LEFT_EXAMPLE = "given_", "left_"

_NUMBERED = re.compile(r"(\d{1,6})(?:-(\d{1,6}))?(?::(\d+(?:,\d+)*))?")
_NAMED = re.compile(r"([a-z]\w*)(?::(\d+))?")
#: From this many equal counts in a row, a range is shorter than listing them.
_SHORTEST_RANGE = 5
#: A list of more characters than this is packed, since nobody would read it.
_LONGEST_PLAIN = 120
_PACKED = "zlib:"
#: In bytes. It keeps a damaged file from filling the memory.
_MOST_UNPACKED = 1 << 22


class Wrong(NamedTuple):
    """One way in which a case can go wrong: a kind of failure, at one severity."""

    kind: FailureKind
    #: None for what a waiver excuses.
    severity: Severity | None

    @property
    def grade(self) -> int:
        """The severity as a number, higher for worse. A waived fault ranks below every severity."""
        return self.severity.grade if self.severity else -1


def worst_first(ways: Iterable[Wrong]) -> list[Wrong]:
    return sorted(ways, key=lambda wrong: (-wrong.grade, wrong.kind))


#: For one case, how many elements went wrong in each way. A failure with no elements counts 1.
Faults = Counter[Wrong]


@dataclass
class CaseOutcomes:
    """A ledger, in the form in which it is filled in and looked up."""

    judged: set[CaseName] = field(default_factory=set)
    declined: set[CaseName] = field(default_factory=set)
    failing: dict[CaseName, Faults] = field(default_factory=dict)
    #: The kinds of failure that were intermittent.
    unsteady: set[FailureKind] = field(default_factory=set)
    #: The cases that a gate repeated, and found worse than in the baseline every time.
    confirmed: set[CaseName] = field(default_factory=set)

    @classmethod
    def of(cls, ledger: Ledger) -> "CaseOutcomes":
        failing = defaultdict[CaseName, Faults](Counter)
        for line in ledger.failing:
            for name, count in read_cases(line.cases).items():
                failing[name][Wrong(line.kind, line.severity)] += count
        return cls(
            judged=set(read_cases(ledger.judged)),
            declined=set(read_cases(ledger.declined)),
            failing=dict(failing),
            unsteady=set(ledger.unsteady),
            confirmed=set(read_cases(ledger.confirmed)),
        )

    def faults(self, name: CaseName) -> Faults:
        return self.failing.get(name) or Counter()

    def ledger(self, draw: CaseSeed | None = None) -> Ledger:
        """The inverse of `of`. `draw` records the seed from which the cases were generated."""
        lines = defaultdict[Wrong, dict[CaseName, int]](dict)
        for name, faults in self.failing.items():
            for wrong, count in faults.items():
                lines[wrong][name] = count
        return Ledger(
            judged=case_list(self.judged),
            declined=case_list(self.declined),
            failing=tuple(
                FailingCases(wrong.kind, wrong.severity, counted_list(lines[wrong]))
                for wrong in worst_first(lines)
            ),
            unsteady=tuple(sorted(self.unsteady)),
            draw=draw,
            confirmed=case_list(self.confirmed),
        )


def joined(a: Ledger, b: Ledger) -> Ledger:
    """One ledger from those of two parts of a test, which ran different cases."""
    both = Ledger(
        judged=f"{a.judged} {b.judged}",
        declined=f"{a.declined} {b.declined}",
        failing=a.failing + b.failing,
        unsteady=a.unsteady + b.unsteady,
    )
    return CaseOutcomes.of(both).ledger()


def case_list(names: Iterable[CaseName]) -> str:
    """A case list without counts, such as "0-40 43 search"."""
    return counted_list(dict.fromkeys(names, 1))


def counted_list(counts: Mapping[CaseName, int]) -> str:
    """A case list with counts, in the notation of the module's docstring."""
    numbers = sorted(name for name in counts if isinstance(name, int))
    words: list[str] = []
    # Split into runs of consecutive numbers. Within a run, number minus index is constant.
    for _, places in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0]):
        words += _words_for([number for _, number in places], counts)
    for name in sorted(name for name in counts if isinstance(name, str)):
        words.append(_word(name, [counts[name]]))
    return " ".join(words)


def _words_for(consecutive: list[int], counts: Mapping[CaseName, int]) -> Iterator[str]:
    """The words of a case list for one run of consecutive case numbers.

    A long stretch of equal counts becomes a range, as in "7-20:40". The cases between such
    stretches share one word, as in "3:12,5".
    """
    stretches = [list(numbers) for _, numbers in groupby(consecutive, counts.get)]
    shortest_range = _SHORTEST_RANGE if len(stretches) > 1 else 2
    for are_long, neighbours in groupby(stretches, lambda numbers: len(numbers) >= shortest_range):
        if are_long:
            for stretch in neighbours:
                yield _word(f"{stretch[0]}-{stretch[-1]}", [counts[stretch[0]]])
        else:
            listed = [number for stretch in neighbours for number in stretch]
            yield _word(str(listed[0]), [counts[number] for number in listed])


def _word(place: str, counts: list[int]) -> str:
    """One word of a case list. `place` is a number, a range or a name."""
    return place if counts == [1] else f"{place}:{','.join(map(str, counts))}"


def packed(text: str) -> str:
    """The case list, compressed if it is long. `read_cases` reads either form."""
    if len(text) <= _LONGEST_PLAIN:
        return text
    return _PACKED + base64.b64encode(zlib.compress(text.encode(), 9)).decode()


def _unpacked(text: str) -> str:
    if not text.startswith(_PACKED):
        return text
    data = base64.b64decode(text.removeprefix(_PACKED))
    reader = zlib.decompressobj()
    plain = reader.decompress(data, _MOST_UNPACKED)
    if not reader.eof:
        raise ValueError("a packed list of cases is cut short, or too long")
    return plain.decode()


def read_cases(text: str) -> dict[CaseName, int]:
    """The count of each case in a list."""
    found: dict[CaseName, int] = {}
    for word in _unpacked(text).split():
        found.update(_read_word(word))
    return found


def _read_word(word: str) -> Iterable[tuple[CaseName, int]]:
    """The cases that one word of a case list names, each with its count."""
    if named := _NAMED.fullmatch(word):
        name, count = named.groups()
        return [(name, int(count or 1))]
    if numbered := _NUMBERED.fullmatch(word):
        first, last, listed = numbered.groups()
        counts = [int(count) for count in (listed or "1").split(",")]
        if last is None:
            return enumerate(counts, int(first))
        if len(counts) == 1 and int(first) <= int(last):
            return ((number, counts[0]) for number in range(int(first), int(last) + 1))
    raise ValueError(f"{word[:40]!r} is not part of a list of cases")


def check_ledger(result: Result, source: object) -> None:
    """Refuse a result from a file if one of its case lists cannot be read."""
    try:
        if result.ledger:
            CaseOutcomes.of(result.ledger)
        for failure in result.failures:
            read_cases(failure.case_list)
    except (ValueError, zlib.error) as error:
        raise InputError(f"{source}: {result.op} ({result.entry}): {error}") from None
