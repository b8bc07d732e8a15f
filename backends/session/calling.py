"""Calling a backend, and turning whatever it returns or raises into plain data."""

import time
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opcert.backends.base import Backend, Unsupported
from opcert.backends.memory import InputBuffer, change_message
from opcert.backends.native.backend import NativeBackend
from opcert.backends.outcome import BackendError, Notice, Notify, Outcome, OutcomeKind, StrayWrite
from opcert.specs.call import Call, Case, own_copy
from opcert.specs.dtypes import Array

#: A longer message or traceback loses its middle. This counts characters.
_LONGEST_TEXT = 4000


def _ignore(notice: Notice, value: Any) -> None:
    pass


def run_cases(
    backend: Backend, cases: Iterable[Case], notify: Notify = _ignore
) -> Iterator[tuple[Outcome, float]]:
    """The outcome of each case and the seconds it took, up to the first that needs a restart.

    A backend may reuse its memory, so outputs are valid only until the next outcome is asked for.
    """
    for case in cases:
        began = time.monotonic()
        outcome = run_case(backend, case, notify)
        yield outcome, time.monotonic() - began
        if outcome.kind.needs_restart:
            return


def run_case(backend: Backend, case: Case, notify: Notify = _ignore) -> Outcome:
    """Calls the backend once. Whatever it raises becomes an outcome, except Ctrl-C.

    `notify` passes news to the session while the call runs, such as that the backend is compiling.
    """
    try:
        if isinstance(backend, NativeBackend):  # a C library, whose tensors have their own guards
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
    """Calls a Python backend on copies of the inputs, and checks what it did to them.

    Each copy has the case's strides, and lies between two margins that show a stray write.
    """
    buffers = [
        None if array is None else InputBuffer(array, layout)
        for array, layout in zip(case.call.inputs, case.layouts, strict=True)
    ]
    inputs = tuple([None if buffer is None else buffer.array for buffer in buffers])
    call = Call(case.call.entry, inputs, own_copy(case.call.attrs), case.call.outputs)
    # If the backend has a `prepare` of its own, that runs under the time limit for compiling.
    if type(backend).prepare is not Backend.prepare:
        notify(Notice.COMPILING, True)
        backend.prepare(call)
        notify(Notice.COMPILING, False)
    returned = backend.run(call)
    # The backend of `opcert check` gives a whole outcome, and its user knows the inputs by name.
    if isinstance(returned, Outcome):
        outcome = returned
        labels = [spec.name for spec in call.entry.inputs if spec]
    else:
        outcome = Outcome(OutcomeKind.RETURNED, as_arrays(returned))
        labels = [f"input {i}" for i in range(len(buffers))]
    changed = outcome.changed  # a message about the first input that the kernel changed
    in_place = call.in_place.values()
    for i, buffer in enumerate(buffers):
        if buffer is None:
            continue
        if side := buffer.overrun():
            raise StrayWrite(f"wrote {side} of {labels[i]}")
        if changed:
            continue
        # An input that an output overwrites may change, but not the gaps between its elements.
        element = buffer.first_change(only_gaps=i in in_place)
        if element is not None:
            changed = change_message(labels[i], element)
    return replace(outcome, changed=changed) if changed else outcome


def bounded_text(value: object) -> str:
    """Text from a backend, as valid Unicode of bounded length."""
    text = str(value).encode("utf-8", "backslashreplace").decode()
    half = _LONGEST_TEXT // 2
    return text if len(text) <= _LONGEST_TEXT else f"{text[:half]} [...] {text[-half:]}"


def as_arrays(returned: Any) -> tuple[Array, ...]:
    """What `Backend.run` returned, as a tuple. Raises TypeError for anything but arrays."""
    items = returned if isinstance(returned, (list, tuple)) else [returned]
    for item in items:
        # Many NumPy functions give a scalar, an `np.generic`, in place of an array of rank 0.
        if not isinstance(item, (np.ndarray, np.generic)) or item.dtype.hasobject:
            kind = f"{type(item).__module__}.{type(item).__name__}".removeprefix("builtins.")
            raise TypeError(f"run() must return a NumPy array or a sequence of them, not {kind}")
    return tuple(map(np.asarray, items))


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn any exception into a BackendError that says what failed, and where.

    `what` starts the message, as in "cannot be imported".
    """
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
    frames = traceback.extract_tb(error.__traceback__)
    return [frame for frame in frames if not frame.filename.startswith(ours)]


def _trace(error: BaseException) -> str:
    return bounded_text("".join(traceback.format_list(_frames(error))))
