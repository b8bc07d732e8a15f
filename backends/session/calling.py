"""Calling a backend, and turning whatever it returns or raises into plain data."""

import copy
import sys
import time
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opcert.backends.base import Backend, Capabilities, Unsupported
from opcert.backends.builtin import BUILTINS
from opcert.backends.memory import InputBuffer
from opcert.backends.native.backend import NativeBackend
from opcert.backends.outcome import BackendError, Notice, Notify, Outcome, OutcomeKind, StrayWrite
from opcert.specs.allowances import checked_allowances
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, Array, checked_name, is_float
from opcert.specs.errors import InputError

_LONGEST_TEXT = 4000


def backend_name(backend: Backend) -> str:
    return bounded_text(backend.name or type(backend).__name__)


def is_builtin(backend: Backend) -> bool:
    """Whether it is the built-in backend of its name, and not a user's subclass of that."""
    name = backend_name(backend)
    return name in BUILTINS and backend.__module__.startswith(f"opcert.backends.{name}")


def run_cases(
    backend: Backend, cases: Iterable[Case], notify: Notify = lambda *_: None
) -> Iterator[Outcome]:
    """Stops at a call that does not come back. Outputs are valid only until the next call."""
    for case in cases:
        began = time.monotonic()
        outcome = run_case(backend, case, notify)
        yield replace(outcome, seconds=time.monotonic() - began)
        if outcome.kind.needs_restart:
            return


def run_case(backend: Backend, case: Case, notify: Notify = lambda *_: None) -> Outcome:
    try:
        if isinstance(backend, NativeBackend):
            return backend.run_case(case, notify)
        return _run_in_buffers(backend, case, notify)
    except Unsupported as refusal:
        return Outcome(OutcomeKind.DECLINED, message=bounded_text(refusal) or "no reason given")
    except StrayWrite as error:
        return Outcome(OutcomeKind.OUT_OF_BOUNDS, message=str(error))
    except KeyboardInterrupt:
        raise
    except BaseException as error:  # pytest.skip() and sys.exit() must not end a check either
        return Outcome(OutcomeKind.EXCEPTION, message=_summary(error), log=_trace(error))


def _run_in_buffers(backend: Backend, case: Case, notify: Notify) -> Outcome:
    buffers = [
        None if array is None else InputBuffer(array, layout)
        for array, layout in zip(case.call.inputs, case.layouts, strict=True)
    ]
    inputs = tuple(None if buffer is None else buffer.array for buffer in buffers)
    call = replace(case.call, inputs=inputs, attrs=copy.deepcopy(case.call.attrs))
    if type(backend).prepare is not Backend.prepare:
        notify(Notice.COMPILING, True)
        backend.prepare(call)
        notify(Notice.COMPILING, False)
    outcome, labels = backend.run(call), [f"input {i}" for i in range(len(buffers))]
    if isinstance(outcome, Outcome):  # it is a pair's, whose inputs are known by their names
        labels = [spec.name for spec in call.entry.inputs if spec]
    else:
        outcome = Outcome(OutcomeKind.RETURNED, as_arrays(outcome))
    changed, overwritten = outcome.changed, call.in_place.values()
    for i, buffer in enumerate(buffers):
        if buffer and (side := buffer.overrun()):
            return Outcome(OutcomeKind.OUT_OF_BOUNDS, message=f"wrote {side} of {labels[i]}")
        if (
            buffer
            and not changed
            and (element := buffer.first_change(i in overwritten)) is not None
        ):
            changed = f"{labels[i]} was changed, first at element {element} of its buffer"
    return replace(outcome, changed=changed) if changed else outcome


def bounded_text(value: object) -> str:
    """Text from a backend, as valid Unicode of bounded length."""
    words = str(value).encode("utf-8", "backslashreplace").decode()
    half = _LONGEST_TEXT // 2
    return words if len(words) <= _LONGEST_TEXT else f"{words[:half]} [...] {words[-half:]}"


def as_arrays(returned: Any) -> tuple[Array, ...]:
    items = returned if isinstance(returned, (list, tuple)) else [returned]
    for item in items:
        # NumPy makes a scalar of many results of rank 0.
        if not isinstance(item, (np.ndarray, np.generic)) or item.dtype.hasobject:
            kind = f"{type(item).__module__}.{type(item).__name__}".removeprefix("builtins.")
            raise TypeError(f"run() must return a NumPy array or a sequence of them, not {kind}")
    return tuple(map(np.asarray, items))


def capabilities_of(backend: Backend) -> Capabilities:
    if isinstance(backend, NativeBackend):
        return checked_capabilities(
            backend, backend.describe(), backend.alignment, backend.over_read
        )
    return checked_capabilities(backend, backend.describe())


def checked_capabilities(
    declared: Any, description: Mapping[str, str], alignment: int = 1, over_read: int = 0
) -> Capabilities:
    """`declared` has the class attributes of a `Backend`. Raises BackendError for a wrong one."""
    flushed = _checked_flushes(declared.flushes_subnormals)
    try:
        allowances = checked_allowances(declared.allowances)
    except InputError as error:
        raise BackendError(f"allowances: {error}") from None
    return Capabilities(
        strided=bool(declared.strided or declared.negative_strides),
        negative_strides=bool(declared.negative_strides),
        flushes_subnormals=flushed,
        degenerate_shapes=bool(declared.degenerate_shapes),
        max_rank=_checked_limit("max_rank", declared.max_rank, least=0),
        max_elements=_checked_limit("max_elements", declared.max_elements, least=1),
        shape_pool=_checked_limit("shape_pool", declared.shape_pool, least=1),
        description={bounded_text(key): bounded_text(text) for key, text in description.items()},
        alignment=alignment,
        over_read=over_read,
        allowances=allowances,
    )


def _checked_flushes(declared: Sequence[str]) -> tuple[str, ...]:
    if isinstance(declared, str):
        declared = [declared]
    try:
        names = sorted({checked_name(str(name)) for name in declared})
    except InputError as error:
        raise BackendError(f"flushes_subnormals: {error}") from None
    for name in names:
        if name in DTYPES and not is_float(DTYPES[name]):
            raise BackendError(f"flushes_subnormals: {name} has no subnormals")
    return tuple(names)


def _checked_limit(name: str, value: object, least: int) -> int | None:
    if value is None:
        return None
    if not isinstance(value, int) or value < least:
        raise BackendError(f"{name} must be None or an integer from {least}, not {value!r}")
    return min(int(value), sys.maxsize)  # the protocol's integers have 64 bits


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn any exception into a BackendError that says what failed, and where."""
    try:
        yield
    except BackendError as error:
        raise BackendError(f"{what}: {bounded_text(error)}") from None
    except (Exception, SystemExit) as error:
        frames = _frames(error)
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BackendError(f"{what}: {_summary(error)}{bounded_text(place)}") from error


def _summary(error: BaseException) -> str:
    return bounded_text(f"{type(error).__name__}: {error}")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The traceback without opcert's own frames."""
    ours = (f"{Path(__file__).parent}/", "<frozen")
    return [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]


def _trace(error: BaseException) -> str:
    return bounded_text("".join(traceback.format_list(_frames(error))))
