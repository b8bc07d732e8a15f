"""Validating the value of each reply from a backend's process, and converting it to a record.

Anyone may have written a runner, and a wrong kernel may have corrupted its process. So nothing is
taken on trust, and a malformed value raises ProtocolError. docs/reference/protocol.md describes
each message, and ../outcome.py explains the fields of an outcome.
"""

import signal
from collections.abc import Sequence
from math import inf, prod
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, TypeAdapter, ValidationError

from opcert.backends.base import Capabilities
from opcert.backends.outcome import Launches, Notice, Outcome, OutcomeKind, Tuning, Unwritten
from opcert.backends.protocol.calls import dtype_named
from opcert.backends.protocol.cbor import ProtocolError
from opcert.backends.protocol.frames import Reply
from opcert.backends.session.base import Request
from opcert.backends.session.calling import bounded_text
from opcert.backends.session.declaring import checked_capabilities
from opcert.specs.allowances import Allowance
from opcert.specs.call import Case, output_slots
from opcert.specs.dtypes import Array, DType, name_of

#: The most sets of outputs in an outcome. A shared library runs each case up to four times.
MOST_RESULTS = 4
_MOST_AXES = 64  # NumPy's limit

_T = TypeVar("_T")
_Size = Annotated[int, Field(ge=0)]
_Positive = Annotated[int, Field(ge=1)]
_Text = Annotated[str, BeforeValidator(lambda x: bounded_text(x) if isinstance(x, str) else x)]
_Pair = Annotated[list[_Size], Field(min_length=2, max_length=2)]


class _Map(BaseModel):
    """A map in a reply. Unknown keys are ignored, so that a runner may be newer than opcert."""

    model_config = ConfigDict(arbitrary_types_allowed=True, defer_build=True)


class Declarations(_Map):
    """The answer to `open`."""

    strided: bool = False
    negative_strides: bool = False
    flushes_subnormals: list[_Text] = []
    allowances: list[_Text] = []
    degenerate_shapes: bool = True
    max_rank: int | None = None
    max_elements: int | None = None
    shape_pool: int | None = None
    alignment: _Positive = 1
    over_read: _Size = 0
    description: dict[_Text, _Text] = {}
    host: _Text | None = None
    #: The most calls that the runner takes in one request.
    max_calls: _Positive | None = None

    def capabilities(self) -> Capabilities:
        return checked_capabilities(self, self.description, self.alignment, self.over_read)


class _TensorReply(_Map):
    dtype: str
    shape: Annotated[list[_Size], Field(max_length=_MOST_AXES)]
    data: memoryview


class _UnwrittenReply(_Map):
    output: _Size
    #: One byte for each element of that output, which is non-zero if it was never written.
    marks: memoryview


class _TuningReply(_Map):
    kernel: _Text
    configuration: _Text
    choices: Annotated[int, Field(ge=1)]


class _LaunchesReply(_Map):
    launched: list[_Text]
    guarded: list[_Text]
    skips_cuda: bool
    shortcuts: list[Literal["flushed-subnormals", "tf32"]] = Field(default_factory=list)
    tunings: list[_TuningReply] = Field(default_factory=list)


class _OutcomeReply(_Map):
    kind: Literal["returned", "declined", "exception", "out_of_bounds"]
    outputs: list[_TensorReply] = Field(default_factory=list)
    alternatives: list[list[_TensorReply]] = Field(
        default_factory=list, max_length=MOST_RESULTS - 1
    )
    message: _Text = "no reason given"
    log: _Text = ""
    changed: _Text | None = None
    unwritten: _UnwrittenReply | None = None
    # Only opcert's own child sends the rest.
    seconds: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    wrong_nesting: _Text | None = None
    stray_access: _Text | None = None
    race: _Text | None = None
    alternative_cause: _Text | None = None
    overwritten: _Text | None = None
    sharing: list[_Pair] = Field(default_factory=list)
    launches: _LaunchesReply | None = None
    work: _Size = 0
    compiles: _Size = 0
    wraps_when_large: _Text | None = None
    fails_when_large: _Text | None = None
    untried_when_large: _Text | None = None
    remark: _Text | None = None


_TEXT = TypeAdapter[str](_Text)
_FLAG = TypeAdapter(bool)
_DECLARATIONS = TypeAdapter(Declarations)
_OUTCOME = TypeAdapter(_OutcomeReply)
_NOTICES: dict[Notice, TypeAdapter[Any]] = {
    Notice.COMPILING: _FLAG,
    Notice.OVERRAN: _TEXT,
    Notice.READING: TypeAdapter(None),
    Notice.BROKEN: _TEXT,
    Notice.ENDED: TypeAdapter(Annotated[int, Field(gt=-signal.NSIG, lt=256)]),
}


def error_from(value: Any) -> str:
    return _checked(_TEXT, Reply.ERROR, value)


def notice_from(notice: Notice, value: Any) -> Any:
    return _checked(_NOTICES[notice], notice, value)


def answer_from(request: Request, value: Any) -> Any:
    """The value of `done`. It is None for a request that has no answer."""
    if request is Request.LOAD:
        name = _checked(_TEXT, Reply.DONE, value)
        if not name:
            raise ProtocolError("the backend's name is empty")
        return name
    if request is Request.OPEN:
        return _checked(_DECLARATIONS, Reply.DONE, value)
    if request in (Request.SUPPORTS, Request.IS_BUILTIN):
        return _checked(_FLAG, Reply.DONE, value)
    return None


def outcome_from(value: Any, case: Case, seconds: float) -> Outcome:
    """The outcome in an `outcome` reply.

    `seconds` is how long opcert waited for it. It is used unless the reply gives its own time.
    """
    reply = _checked(_OUTCOME, Reply.OUTCOME, value)
    kind = OutcomeKind(reply.kind)
    if reply.seconds is not None:
        seconds = reply.seconds
    if kind is not OutcomeKind.RETURNED:
        return Outcome(kind, message=reply.message, log=reply.log, seconds=seconds, work=reply.work)
    outputs = _arrays(reply.outputs)
    return Outcome(
        kind,
        outputs,
        changed=reply.changed,
        unwritten=_unwritten(reply.unwritten, case, outputs) if reply.unwritten else None,
        alternatives=tuple(map(_arrays, reply.alternatives)),
        seconds=seconds,
        wrong_nesting=reply.wrong_nesting,
        stray_access=reply.stray_access,
        race=reply.race,
        alternative_cause=reply.alternative_cause,
        sharing=frozenset((first, second) for first, second in reply.sharing),
        overwritten=reply.overwritten,
        launches=_launches(reply.launches) if reply.launches else None,
        work=reply.work,
        compiles=reply.compiles,
        wraps_when_large=reply.wraps_when_large,
        fails_when_large=reply.fails_when_large,
        untried_when_large=reply.untried_when_large,
        remark=reply.remark,
    )


def ordinary_outcome_from(value: Any, case: Case) -> Outcome:
    """The outcome in a `returned` reply, which is only a time and the bytes of each output.

    This short form is sent when the outputs have exactly the shapes and dtypes that were asked for.
    """
    wanted = case.call.outputs
    types = [float] + [memoryview] * len(wanted)
    if not isinstance(value, list) or list(map(type, value)) != types:
        raise ProtocolError("returned: should be a time, and the bytes of each output")
    seconds, *tensors = value
    if not 0 <= seconds < inf:
        raise ProtocolError(f"returned: a call cannot take {seconds} seconds")
    outputs = [_array_in(data, *output) for data, output in zip(tensors, wanted, strict=True)]
    return Outcome(OutcomeKind.RETURNED, tuple(outputs), seconds=seconds)


def _checked(expected: TypeAdapter[_T], message_name: str, value: Any) -> _T:
    """The value, validated as the `expected` type. Raises ProtocolError for its first mistake."""
    try:
        return expected.validate_python(value, strict=True)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        place = ".".join([message_name, *map(str, first["loc"])])
        raise ProtocolError(f"{place[:200]}: {first['msg']}") from None


def _arrays(tensors: list[_TensorReply]) -> tuple[Array, ...]:
    return tuple(map(_array, tensors))


def _array(tensor: _TensorReply) -> Array:
    dtype = dtype_named(tensor.dtype)
    if dtype is None:
        raise ProtocolError(f"a tensor has the unknown dtype {tensor.dtype[:40]!r}")
    return _array_in(tensor.data, tensor.shape, dtype)


def _array_in(data: memoryview, shape: Sequence[int], dtype: DType) -> Array:
    if len(data) == prod(shape) * dtype.itemsize:
        try:
            array: Array = np.ndarray(shape, dtype, data)
        except ValueError:  # NumPy refuses even an empty array if its other axes are too long
            pass
        else:
            return array if array.flags.aligned else array.copy()
    raise ProtocolError(f"a {name_of(dtype)} tensor of shape {list(shape)} has {len(data):,} bytes")


def _unwritten(reply: _UnwrittenReply, case: Case, outputs: tuple[Array, ...]) -> Unwritten:
    labels = [
        f"output {place} ({slot.spec.name})"
        for place, slot in enumerate(output_slots(case.call))
        if slot.spec
    ]
    k, marks = reply.output, np.asarray(reply.marks)
    if k >= min(len(outputs), len(labels)) or marks.size != outputs[k].size or not marks.any():
        raise ProtocolError("outcome.unwritten does not mark elements of an output")
    return Unwritten.marked(k, marks, labels[k])


def _launches(reply: _LaunchesReply) -> Launches:
    return Launches(
        frozenset(reply.launched),
        frozenset(reply.guarded),
        reply.skips_cuda,
        frozenset(map(Allowance, reply.shortcuts)),
        tuple(Tuning(one.kernel, one.configuration, one.choices) for one in reply.tunings),
    )
