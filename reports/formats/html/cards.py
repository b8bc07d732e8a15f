"""The failures of the page, each as a card of HTML."""

import base64
import json
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath
from urllib.parse import quote

from opcert.reports.files import slug
from opcert.reports.records import ChangeKind, Failure, Report, Result
from opcert.reports.text.causes import Cause, causes, regressed
from opcert.reports.text.failure import replay_command

#: This many causes are in the page as HTML. All other failures are compressed, in batches.
_UNCOMPRESSED = 40
BATCH = 100
#: 10,000 results take up to 5 MB without their failures, and the page is to stay under 10.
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
    new = regressed(report)
    changes = report.baseline.changes if report.baseline else ()
    not_compared = {change.test for change in changes if change.kind is ChangeKind.NOT_COMPARED}

    def card(cause: Cause) -> Card:
        result, failure = cause.result, cause.failure
        members = [(result, failure), *cause.others]
        known: bool | None = not any((r.id, _place(r, f)) in new for r, f in members)
        if not report.baseline or (known and any(r.id in not_compared for r, _ in members)):
            known = None
        link = failure.example and f"./{quote(failure.example, errors='backslashreplace')}"
        command = replay_command(_seen_from_report(failure, report.run.folder or os.curdir), "")
        anchor = anchor_of(result, _place(result, failure))
        return Card(cause, anchor, link, command, known)

    first = sorted(map(card, causes(report)), key=lambda one: bool(one.known))[:_UNCOMPRESSED]
    shown = {one.anchor for one in first}
    rest = (card(Cause(r, failure)) for r in report.results for failure in r.failures)
    return first, [one for one in rest if one.anchor not in shown]


def anchor_of(result: Result, place: int) -> str:
    return f"failure-{slug(result.id, 400)}-{place + 1}"


def _place(result: Result, failure: Failure) -> int:
    return next(i for i, own in enumerate(result.failures) if own is failure)


def _seen_from_report(failure: Failure, start: str) -> Failure:
    """With the files in its replay command relative to the report. The run began in `start`."""

    def words() -> Iterator[str]:
        for before, word in zip(
            ("", *failure.replay_arguments), failure.replay_arguments, strict=False
        ):
            flag, _, value = word.partition("=")
            if before == "--backend":
                yield _moved(word, start) if _is_file(word) else word
            elif flag == "--operators" or (
                flag in ("--backend", "--reference") and _is_file(value)
            ):
                yield f"{flag}={_moved(value, start)}"
            else:
                yield word

    return replace(failure, replay_arguments=tuple(words()))


def _is_file(target: str) -> bool:
    is_python = target.endswith(".py") or target.rpartition(":")[0].endswith(".py")
    return is_python or "/" in target or ".so" in target


def _moved(path: str, start: str) -> str:
    here = start == os.curdir or path.startswith("~")
    return path if here else str(PurePath(start, path))


def parcels(cards: Sequence[Card], render: Callable[[Card], str]) -> list[str]:
    packed: list[str] = []
    for start in range(0, len(cards), BATCH):
        batch = json.dumps(list(map(render, cards[start : start + BATCH])))
        packed.append(base64.b64encode(zlib.compress(batch.encode())).decode())
        if sum(map(len, packed)) > _MOST_DEFLATED:
            return packed[:-1]
    return packed
