"""Lets `triton.autotune` choose a configuration without timing any.

On some GPU any configuration may be the fastest, so a hash chooses one. Different cases then test
different ones, and a stored example always gets the same.
"""

import math
import sys
import traceback
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any


class Tuning:
    """Each public method takes the autotuner's own function, and then that function's arguments."""

    def __init__(self, salt: bytes = b"") -> None:
        """The hash is of the tuning key, and of `salt`."""
        self._salt, self._has_chosen = salt, False

    def candidates(self, original: Any, tuner: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Triton asks for these once for each new key, and then times them in order."""
        configs, arguments = list(original(tuner, kwargs)), {**tuner.nargs, **kwargs}
        key = [x for x in map(arguments.get, tuner.keys) if isinstance(x, (int, float, str))]
        first = zlib.crc32(repr(key).encode() + self._salt) % len(configs)
        self._has_chosen = False
        return configs[first:] + configs[:first]

    def timings(self, original: Any, tuner: Any, /, *args: Any, **kwargs: Any) -> list[float]:
        """The first that would compile is the fastest.

        It does run, so a kernel that lacks `restore_value` spoils its arguments as on a GPU.
        """
        if self._has_chosen:
            return [math.inf]
        tuner.do_bench = _run_once
        try:
            if original(tuner, *args, **kwargs) is not None:  # it needs more than the GPU has
                return [math.inf]
        except Exception as error:
            if not _is_static_assertion(error):
                raise
            return [math.inf]
        self._has_chosen = True
        return [0.0]


@contextmanager
def configurations_by(salt: bytes) -> Iterator[None]:
    """For one case on a GPU. What each autotuner has learnt by timing is neither used nor lost."""
    if not (module := sys.modules.get("triton.runtime.autotuner")):
        yield
        return
    run, tuning, caches = module.Autotuner.run, Tuning(salt), dict[Any, Any]()

    def untimed(tuner: Any, /, *args: Any, **kwargs: Any) -> Any:
        own, kind = vars(tuner), type(tuner)
        stand_ins = {
            "cache": caches.setdefault(tuner, {}),
            "cache_results": False,  # which is on disk
            "do_bench": _run_once,
            "prune_configs": partial(tuning.candidates, kind.prune_configs, tuner),
            "_bench": partial(tuning.timings, kind._bench, tuner),
        }
        before = {name: own[name] for name in stand_ins if name in own}
        own.update(stand_ins)
        try:
            return run(tuner, *args, **kwargs)
        finally:
            for name in stand_ins:
                del own[name]
            own.update(before)

    module.Autotuner.run = untimed
    try:
        yield
    finally:
        module.Autotuner.run = run


def _run_once(launch: Callable[[], None], **_: Any) -> None:
    launch()


def _is_static_assertion(error: BaseException) -> bool:
    while error.__cause__:
        error = error.__cause__
    return traceback.extract_tb(error.__traceback__)[-1].name.endswith("static_assert")
