"""The failures of the page, each as a card of HTML.

A *cause* is a failure together with those of other tests that look the same. The worst causes are
in the page as HTML. A report may have thousands of further failures, so their cards are compressed,
and the page's script unpacks them when they are asked for.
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
#: In bytes. The page is to stay under 10 MB, and 10,000 results take 5 without their failures.
_MOST_DEFLATED = 4_000_000


@dataclass(frozen=True)
class Card:
    cause: Cause
    anchor: str
    #: The example's address, and the command that replays it. Both start from the report's folder.
    link: str | None
    command: str | None
    #: Whether the run's baseline expects it. None if there is none, or it could not be compared.
    known: bool | None


def cards_of(report: Report) -> tuple[list[Card], list[Card]]:
    """The cards that the page shows outright, and those for all the other failures."""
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
    return f"failure-{slug(result.id, 400)}-{place + 1}"


def _place(result: Result, failure: Failure) -> int:
    return next(i for i, candidate in enumerate(result.failures) if candidate is failure)


def _seen_from_report(failure: Failure, start: str) -> Failure:
    """With the files in its replay command relative to the report. The run began in `start`."""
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
    is_python = target.endswith(".py") or target.rpartition(":")[0].endswith(".py")
    return is_python or "/" in target or ".so" in target


def _moved(path: str, start: str) -> str:
    if start == os.curdir or path.startswith("~"):
        return path
    return str(PurePath(start, path))


def compressed_batches(cards: Sequence[Card], render: Callable[[Card], str]) -> list[str]:
    """As many batches as the page has room for. Each is a JSON list of HTML, deflated."""
    packed: list[str] = []
    for start in range(0, len(cards), BATCH_SIZE):
        batch = json.dumps(list(map(render, cards[start : start + BATCH_SIZE])))
        packed.append(base64.b64encode(zlib.compress(batch.encode())).decode())
        if sum(map(len, packed)) > _MOST_DEFLATED:
            return packed[:-1]
    return packed
