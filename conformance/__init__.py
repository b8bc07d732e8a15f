"""Running the tests. This is where the other five packages meet.

A run goes through these in order:

settings/   what the user asks for: options, waivers and overrides           -> Settings
planning/   which tests that makes, one for each backend, entry and dtype    -> Plan
engine/     one test: build each case and run it on the backend              -> Outcome
judging/    compare the outcome with what the reference accepts              -> Judgement
triage/     waive each finding, or shrink it to an example that replays      -> Failure
engine/     add up the cases and the failures                                -> Result
plugin/     run the tests in pytest's workers, and gather their results      -> Report

engine/run_test.py has the path from an entry to its result. suite.py shows the tests to pytest,
and cli/ is the `opcert` command.

The two functions below are public. pytest imports this package in every project that has opcert
installed, so they import what they need only when they are called.
"""

from collections.abc import Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opcert.specs import Call

__all__ = ["check", "replay_example"]


def check(
    call: "Call",
    outputs: Any,
    *,
    profile: str = "standard",
    flushes_subnormals: Sequence[str] = (),
    allow: Sequence[str] = (),
) -> None:
    """Raise AssertionError unless `outputs`, an array or a sequence of them, are right for `call`.

    The call's inputs must be as they were before the kernel ran.
    """
    __tracebackhide__ = True
    from opcert.conformance.judging.check import what_is_wrong

    if message := what_is_wrong(call, outputs, profile, flushes_subnormals, allow):
        raise AssertionError(message)


def replay_example(
    example: bytes | str | PathLike[str],
    backend: str,
    *,
    device: str | None = None,
    options: Mapping[str, str] | None = None,
    timeout: float | None = None,
    profile: str | None = None,
    allow: Sequence[str] = (),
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
    from opcert.conformance.engine.replay import replay_in_test

    given: dict[str, Any] = {"device": device, "timeout": timeout, "profile": profile}
    given |= {"option": dict(options or {}), "allow": allow}
    status, text = replay_in_test(example, backend, operators, near, given)
    if status:
        raise AssertionError(text)
