"""Settings of a worker's process that keep it from slowing its backend, or the other workers."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

#: Importing threadpoolctl sets this, and a backend must not inherit it.
_SET_BY_THE_IMPORT = "KMP_DUPLICATE_LIB_OK"


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The reference's matrices are small, and idle threads would spin on other workers' cores."""
    was_set = _SET_BY_THE_IMPORT in os.environ
    from threadpoolctl import threadpool_limits

    if not was_set:
        os.environ.pop(_SET_BY_THE_IMPORT, None)
    with threadpool_limits(1, "blas"):
        yield


@contextmanager
def not_preempting() -> Iterator[None]:
    """Asks Linux not to stop a running process when this thread wakes.

    Where every core is busy, each reply would otherwise take the core from the backend that sent
    it, and the two would evict each other from its caches. The priority stays the same.
    """
    if os.sched_getscheduler(0) != os.SCHED_OTHER:  # the user has chosen a policy
        yield
        return
    _schedule_as(os.SCHED_BATCH)
    try:
        yield
    finally:
        _schedule_as(os.SCHED_OTHER)


def _schedule_as(policy: int) -> None:
    with suppress(OSError):  # a sandbox may forbid it
        os.sched_setscheduler(0, policy, os.sched_param(0))
