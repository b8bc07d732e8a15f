"""The code that runs beside a backend: it builds each call, and turns what happens into data."""

import copy
import traceback
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from opcert.backends.base import Backend, Unsupported
from opcert.backends.memory import Staged
from opcert.backends.native.backend import NativeBackend
from opcert.backends.outcome import BackendError, Declared, Ending, Identity, Outcome, Progress
from opcert.backends.session.loading import load
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, Array, checked_name, is_float
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError

_LONGEST_TEXT = 4000


class Host:
    def __init__(self, target: str, folder: Path | None = None) -> None:
        with _explained("cannot be imported"):
            self.backend = load(target, folder or Path.cwd())
        cls = type(self.backend)
        name = text(self.backend.name or cls.__name__)
        self.identity = Identity(name, f"{cls.__module__}:{cls.__qualname__}")

    def open(self, device: str | None, options: Mapping[str, str]) -> Declared:
        with _explained("cannot be started"):
            self.backend.open(device, dict(options))
            return _declared(self.backend)

    def supports(self, entry: Entry) -> bool:
        with _explained("failed in supports()"):
            return bool(self.backend.supports(entry))

    def close(self) -> None:
        with _explained("failed in close()"):
            self.backend.close()

    def execute(self, case: Case, progress: Progress | None = None) -> Outcome:
        progress = progress or Progress()
        try:
            if isinstance(self.backend, NativeBackend):
                return self.backend.execute(case, progress)
            return self._execute(case, progress)
        except Unsupported as refusal:
            return Outcome(Ending.DECLINED, message=text(refusal) or "no reason given")
        except (Exception, SystemExit) as error:
            return Outcome(Ending.EXCEPTION, message=_summary(error), log=_trace(error))

    def _execute(self, case: Case, progress: Progress) -> Outcome:
        staged = [
            None if array is None else Staged(array, layout)
            for array, layout in zip(case.call.inputs, case.layouts, strict=True)
        ]
        inputs = tuple(None if one is None else one.array for one in staged)
        call = replace(case.call, inputs=inputs, attrs=copy.deepcopy(case.call.attrs))
        if type(self.backend).prepare is not Backend.prepare:
            progress.compiling(True)
            self.backend.prepare(call)
            progress.compiling(False)
        outputs = as_arrays(self.backend.run(call))
        changed = None
        for i, one in enumerate(staged):
            if one and (side := one.overrun()):
                return Outcome(Ending.OUT_OF_BOUNDS, message=f"wrote {side} of input {i}")
            if one and not changed and (element := one.first_change()) is not None:
                changed = f"input {i} was changed, first at element {element} of its buffer"
        return Outcome(Ending.RETURNED, outputs, changed=changed)


def text(value: object) -> str:
    """A backend's words, as valid Unicode of bounded length."""
    words = str(value).encode("utf-8", "backslashreplace").decode()
    half = _LONGEST_TEXT // 2
    return words if len(words) <= _LONGEST_TEXT else f"{words[:half]} [...] {words[-half:]}"


def as_arrays(returned: Any) -> tuple[Array, ...]:
    items = returned if isinstance(returned, list | tuple) else [returned]
    for item in items:
        # NumPy makes a scalar of many results of rank 0.
        if not isinstance(item, np.ndarray | np.generic) or item.dtype.hasobject:
            kind = f"{type(item).__module__}.{type(item).__name__}".removeprefix("builtins.")
            raise TypeError(f"run() must return a NumPy array or a sequence of them, not {kind}")
    return tuple(map(np.asarray, items))


def _declared(backend: Backend) -> Declared:
    names: Sequence[str] = backend.flushes_subnormals
    try:
        flushes = {checked_name(str(n)) for n in ([names] if isinstance(names, str) else names)}
    except InputError as error:
        raise BackendError(f"flushes_subnormals: {error}") from None
    if wrong := [name for name in flushes if name in DTYPES and not is_float(DTYPES[name])]:
        raise BackendError(f"flushes_subnormals: {wrong[0]} has no subnormals")
    for name, least in {"max_rank": 0, "max_elements": 1, "shape_pool": 1}.items():
        value = getattr(backend, name)
        if value is not None and not (isinstance(value, int) and value >= least):
            raise BackendError(f"{name} must be None or an integer from {least}, not {value!r}")
    declared = Declared(
        bool(backend.strided),
        tuple(sorted(flushes)),
        bool(backend.degenerate_shapes),
        backend.max_rank,
        backend.max_elements,
        backend.shape_pool,
        {text(key): text(value) for key, value in backend.describe().items()},
    )
    if isinstance(backend, NativeBackend):
        return replace(declared, alignment=backend.alignment, over_read=backend.over_read)
    return declared


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except BackendError as error:
        raise BackendError(f"{what}: {text(error)}") from None
    except (Exception, SystemExit) as error:
        frames = _frames(error)
        place = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
        raise BackendError(f"{what}: {_summary(error)}{text(place)}") from error


def _summary(error: BaseException) -> str:
    return text(f"{type(error).__name__}: {error}")


def _frames(error: BaseException) -> list[traceback.FrameSummary]:
    """The traceback without opcert's own way in."""
    ours = (__file__, str(Path(__file__).with_name("loading.py")), "<frozen")
    return [f for f in traceback.extract_tb(error.__traceback__) if not f.filename.startswith(ours)]


def _trace(error: BaseException) -> str:
    return text("".join(traceback.format_list(_frames(error))))
