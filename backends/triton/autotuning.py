"""Lets `triton.autotune` choose a configuration without timing any.

On some GPU any configuration may be the fastest, so a hash chooses one. Different cases then test
different ones, and a stored example always gets the same.

The *tuning key* is the values of the arguments that `triton.autotune` names as its `key`. The
choice is made by rotating the list of configurations so that the hash's choice comes first, and
then reporting the first that works as the fastest.
"""

import math
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from opcert.backends.triton.internals import Patch, Private, is_triton_imported, patched


def patches() -> list[Patch]:
    """The patches for the interpreter, where the hash is of the tuning key alone."""
    chooser = _Chooser(salt=b"")
    return [
        Private.LIST_CONFIGURATIONS.wrapped_by(chooser.list_configurations),
        Private.TIME_CONFIGURATION.wrapped_by(chooser.time_configuration),
    ]


@contextmanager
def configurations_by(salt: bytes) -> Iterator[None]:
    """Inside, every autotuner chooses by a hash of its tuning key and `salt`.

    This is for one case on a GPU. Each autotuner's own cache of timings is not used, and is
    restored afterwards.
    """
    if not is_triton_imported():
        yield
        return
    chooser = _Chooser(salt)
    caches: dict[Any, Any] = {}

    def run_untimed(original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        # These are set on the autotuner itself, since its class may override Triton's methods.
        stand_ins = {
            "cache": caches.setdefault(tuner, {}),
            "cache_results": False,  # which is on disk
            "do_bench": _run_once,
            "prune_configs": partial(chooser.list_configurations, type(tuner).prune_configs, tuner),
            "_bench": partial(chooser.time_configuration, type(tuner)._bench, tuner),
        }
        attributes = vars(tuner)
        before = {name: attributes[name] for name in stand_ins if name in attributes}
        attributes.update(stand_ins)
        try:
            return original(tuner, *args, **kwargs)
        finally:
            for name in stand_ins:
                del attributes[name]
            attributes.update(before)

    with patched([Private.RUN_TUNED.wrapped_by(run_untimed)]):
        yield


class _Chooser:
    """Each method takes the autotuner's own function, and then that function's arguments."""

    def __init__(self, salt: bytes) -> None:
        """The hash is of the tuning key, and of `salt`."""
        self._salt = salt
        self._has_chosen = False

    def list_configurations(self, original: Any, tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
        """The configurations, rotated so that the one that the hash picks comes first.

        Triton asks for this list once for each new key, and then times its items in order.
        """
        configs = list(original(tuner, kwargs))
        arguments = {**tuner.nargs, **kwargs}
        key = [x for x in map(arguments.get, tuner.keys) if isinstance(x, (int, float, str))]
        first = zlib.crc32(repr(key).encode() + self._salt) % len(configs)
        self._has_chosen = False
        return configs[first:] + configs[:first]

    def time_configuration(
        self, original: Any, tuner: Any, /, *args: Any, **kwargs: Any
    ) -> list[float]:
        """A made-up time: 0 for the first configuration that would compile, and ∞ for the others.

        That one does run, so a kernel that lacks `restore_value` corrupts its arguments as it
        would on a GPU.
        """
        if self._has_chosen:
            return [math.inf]
        tuner.do_bench = _run_once
        try:
            # `_run_once` returns None. Triton returns a time only if the launch failed.
            if original(tuner, *args, **kwargs) is not None:  # it needs more than the GPU has
                return [math.inf]
        except Exception as error:
            if not _is_static_assertion(error):
                raise
            return [math.inf]
        self._has_chosen = True
        return [0.0]


def _run_once(launch: Callable[[], None], **_: Any) -> None:
    launch()


def _is_static_assertion(error: BaseException) -> bool:
    """Whether the error comes from `tl.static_assert`, which rules out a configuration."""
    while error.__cause__:
        error = error.__cause__
    return traceback.extract_tb(error.__traceback__)[-1].name.endswith("static_assert")
