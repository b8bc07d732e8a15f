"""The failures in report.html. Each is shown as a *card*: a box with its details.

A *cause* is a failure together with those of other tests that look the same. The cards of the worst
causes are in the page as plain HTML. A report may have thousands of further failures, so their
cards are compressed, and the page's script unpacks them when they are asked for.
"""

import base64
import json
import os
import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from urllib.parse import quote

from opcert.reports.files import slug
from opcert.reports.records import ChangeKind, Failure, Report, Result
from opcert.reports.text.causes import Cause, causes, regressed
from opcert.reports.text.failure import replay_command

#: This many causes are in the page as HTML. All other failures are compressed, in batches.
_UNCOMPRESSED = 40
BATCH_SIZE = 100
#: The most bytes of compressed cards. The page is to stay under 10 MB, and 10,000 results take 5 MB
#: without their failures.
_MOST_DEFLATED = 4_000_000


@dataclass(frozen=True)
class Card:
    cause: Cause
    #: Its id in the page, for links.
    anchor: str
    #: The example's address, and the command that replays it. Both start from the report's folder.
    link: str | None
    command: str | None
    #: Whether the baseline has this failure. None with no baseline, or if it could not be compared.
    known: bool | None


def cards_of(report: Report) -> tuple[list[Card], list[Card]]:
    """The cards that go into the page as plain HTML, and those for all the other failures."""
    regressions = regressed(report)
    not_compared = {c.test for c in report.changes if c.kind is ChangeKind.NOT_COMPARED}

    def is_known(cause: Cause) -> bool | None:
        if not report.baseline:
            return None
        members = [(cause.result, cause.failure), *cause.others]
        if any((result.id, _place(result, failure)) in regressions for result, failure in members):
            return False
        if any(result.id in not_compared for result in cause.results):
            return None
        return True

    def card(cause: Cause) -> Card:
        result, failure = cause.result, cause.failure
        link = failure.example and f"./{quote(failure.example, errors='backslashreplace')}"
        command = replay_command(_seen_from_report(failure, report.run.folder or os.curdir), "")
        anchor = anchor_of(result, _place(result, failure))
        return Card(cause, anchor, link, command, is_known(cause))

    known_last = sorted(map(card, causes(report)), key=lambda card: bool(card.known))
    first = known_last[:_UNCOMPRESSED]
    shown = {card.anchor for card in first}
    every = (card(Cause(r, failure)) for r in report.results for failure in r.failures)
    return first, [card for card in every if card.anchor not in shown]


def anchor_of(result: Result, place: int) -> str:
    """The id in the page of the card for `result.failures[place]`."""
    return f"failure-{slug(result.id, 400)}-{place + 1}"


def _place(result: Result, failure: Failure) -> int:
    """The failure's index among the result's failures."""
    return next(i for i, candidate in enumerate(result.failures) if candidate is failure)


def _seen_from_report(failure: Failure, start: str) -> Failure:
    """The failure, with the paths in its replay command made relative to the report's folder.

    `start` is the folder that the run started in, relative to the report's folder.
    """
    words = []
    previous = ""
    for word in failure.replay_arguments:
        flag, _, value = word.partition("=")
        if previous == "--backend":
            words.append(_moved(word, start) if _is_file(word) else word)
        elif flag == "--operators" or (flag in ("--backend", "--reference") and _is_file(value)):
            words.append(f"{flag}={_moved(value, start)}")
        else:
            words.append(word)
        previous = word
    return replace(failure, replay_arguments=tuple(words))


def _is_file(target: str) -> bool:
    """Whether a --backend or --reference value is a path, rather than a name or a module."""
    is_python = target.endswith(".py") or target.rpartition(":")[0].endswith(".py")
    return is_python or "/" in target or ".so" in target


def _moved(path: str, start: str) -> str:
    """A path that was relative to `start`, now relative to the report's folder."""
    if start == os.curdir or path.startswith("~"):
        return path
    return str(PurePath(start, path))


def compressed_batches(cards: Sequence[Card], render: Callable[[Card], str]) -> list[str]:
    """The cards in batches, each a JSON list of HTML, compressed and in base64.

    Batches that would take the total over `_MOST_DEFLATED` are dropped.
    """
    packed: list[str] = []
    for start in range(0, len(cards), BATCH_SIZE):
        batch = json.dumps(list(map(render, cards[start : start + BATCH_SIZE])))
        packed.append(base64.b64encode(zlib.compress(batch.encode())).decode())
        if sum(map(len, packed)) > _MOST_DEFLATED:
            return packed[:-1]
    return packed
