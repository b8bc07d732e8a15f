"""What the engine tells of a run, as it goes. A job is a test, or one worker's part of a sweep."""

import base64
import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter

from opcert.reports.records import BackendRecord, Result


@dataclass(frozen=True)
class Selected:
    """These are the jobs that will run. pytest may have left out some of the plan's."""

    jobs: Sequence[str]


@dataclass(frozen=True)
class Copied:
    """Each job will run on every worker (xdist's --dist each). `labels` name the workers."""

    labels: Sequence[str]


@dataclass(frozen=True)
class Started:
    """A worker has begun this job."""

    job: str


@dataclass(frozen=True)
class Advanced:
    """How far a job has come. Only a run in one process tells this."""

    job: str
    cases: int
    compiles: int


@dataclass(frozen=True)
class Finished:
    """A worker is done with this job, with or without a result."""

    job: str


@dataclass(frozen=True)
class Lost:
    """A job has ended without its result."""

    job: str
    reason: str


@dataclass(frozen=True)
class Reported:
    """The result of a test, or of closing a backend."""

    result: Result
    backend: BackendRecord
    #: The content of the failures' example files, by name.
    examples: dict[str, bytes] = field(default_factory=dict)
    #: Why the backend given to --against could not be used.
    against_error: str | None = None
    #: Which worker's part of a sweep this is, or which copy of a test after `Copied`.
    part: int = 0
    #: False while a part of a sweep is still running. Its next message replaces this one.
    final: bool = True

    def pack(self) -> str:
        """This event as one JSON string, because xdist aborts on a value that it cannot send."""
        examples = {name: base64.b64encode(data).decode() for name, data in self.examples.items()}
        rest = _adapter().dump_python(replace(self, examples={}), mode="json")
        return json.dumps([rest, examples])

    @staticmethod
    def unpack(text: str) -> "Reported":
        rest, examples = json.loads(text)
        decoded = {name: base64.b64decode(data) for name, data in examples.items()}
        return replace(_adapter().validate_python(rest), examples=decoded)


Event = Selected | Copied | Started | Advanced | Reported | Lost | Finished

Tell = Callable[[Advanced], None]


@cache
def _adapter() -> TypeAdapter[Reported]:
    return TypeAdapter(Reported)
