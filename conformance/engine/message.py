"""What a worker sends to the controller about one test."""

import base64
import json
from dataclasses import dataclass, field, replace
from functools import cache

from pydantic import TypeAdapter

from opcert.reports.records import BackendRecord, Result


@dataclass(frozen=True)
class ResultMessage:
    result: Result
    backend: BackendRecord
    #: The content of the failures' example files, by name.
    examples: dict[str, bytes] = field(default_factory=dict)
    #: Why the backend given to --against could not be used.
    against_error: str | None = None
    #: A sweep has a part for each worker. Each sends its result so far, until that is final.
    part: int = 0
    final: bool = True

    def pack(self) -> str:
        """As one string, because xdist aborts on any value that it cannot serialise."""
        examples = {name: base64.b64encode(data).decode() for name, data in self.examples.items()}
        rest = _adapter().dump_python(replace(self, examples={}), mode="json")
        return json.dumps([rest, examples])

    @staticmethod
    def unpack(text: str) -> "ResultMessage":
        rest, examples = json.loads(text)
        decoded = {name: base64.b64decode(data) for name, data in examples.items()}
        return replace(_adapter().validate_python(rest), examples=decoded)


@cache
def _adapter() -> TypeAdapter[ResultMessage]:
    return TypeAdapter(ResultMessage)
