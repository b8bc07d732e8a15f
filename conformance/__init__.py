"""Settings, the runner and the judge, the pytest suite and the command line.

pytest imports this package in every project that has opcert installed, so it imports nothing.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opcert.specs import Call

__all__ = ["check", "replay_example"]


def check(
    call: "Call", outputs: Any, *, profile: str = "standard", flushes_subnormals: Sequence[str] = ()
) -> None:
    """Raise AssertionError unless `outputs`, an array or a sequence of them, are right for `call`.

    The call's inputs must be as they were before the kernel ran.
    """
    __tracebackhide__ = True
    from opcert.conformance.judging.check import complaint

    if message := complaint(call, outputs, profile, flushes_subnormals):
        raise AssertionError(message)


def replay_example(
    example: bytes | str | PathLike[str],
    backend: str,
    *,
    device: str | None = None,
    options: Mapping[str, str] | None = None,
    timeout: float | None = None,
    profile: str | None = None,
    operators: Sequence[str | PathLike[str]] = (),
    near: str | PathLike[str] | None = None,
) -> None:
    """Raise AssertionError unless a stored example, given as its path or its content, now passes.

    As in `opcert replay`, the backend runs in a child process, and what is not given is as it was
    when the example was found. A backend that declines the call does not pass. The backend and
    the files of `operators` are looked for beside the file `near`, in the current folder, and then
    in each folder above `near`.
    """
    __tracebackhide__ = True
    from opcert.conformance.retrial import retry_in_test

    given = {
        "device": device,
        "option": dict(options or {}),
        "timeout": timeout,
        "profile": profile,
    }
    status, text = retry_in_test(example, backend, operators, near, given)
    if status:
        raise AssertionError(text)
