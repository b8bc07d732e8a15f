"""Running the tests. This is where the other packages meet.

A run goes through these in order:

settings/   what the user asks for: options, waivers and overrides            -> Settings
sources/    entries and operators, from spec files or a PyTorch function      -> Source
planning/   which tests that makes, one for each backend, entry and dtype     -> Plan
engine/     for each test, build each case and run it on the backend          -> Outcome
judging/    compare the outcome with what the reference accepts               -> Judgement
waiving/    excuse the findings that are known faults
grading/    say how bad each of the others is                                 -> Severity
triage/     group them, and shrink an example for each group                  -> Failure
engine/     add up the cases and the failures                                 -> Event
recording/  gather the events                                                 -> Report

There are three ways in: cli/ is the `opcert` command, plugin/ with suite.py is for pytest, and api/
is behind the functions of this module. starting.py starts a run for the first two. pairs/ turns a
kernel and its PyTorch function into an operator, entries and a backend.

The functions below are public. pytest imports this package in every project that has opcert
installed, so they import what they need only when they are called.
"""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opcert.specs import Call

__all__ = ["check", "check_kernel", "replay_example"]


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
    from opcert.backends.session.shielding import as_the_judge

    with as_the_judge():
        from opcert.conformance.api.call import what_is_wrong

        message = what_is_wrong(call, outputs, profile, flushes_subnormals, allow)
    if message:
        raise AssertionError(message)


def check_kernel(
    kernel: Callable[..., Any],
    reference: Callable[..., Any],
    inputs: str | Sequence[Any],
    *,
    dtype: Any = None,
    device: Any = None,
    backward: bool = False,
    limits: str = "",
    allow: Sequence[str] = (),
    level: str = "standard",
    profile: str = "standard",
    seed: int = 0,
    time_budget: float | None = None,
    fail_on: str = "small",
    out: str | PathLike[str] | None = None,
) -> None:
    """Raise AssertionError unless a kernel computes what a plain PyTorch function does.

    Both are functions or modules of torch tensors, and run in this process. `inputs` is as for
    `opcert check --inputs`, or else the arguments of one call; `limits` then narrows the sizes.
    `dtype` is a name or a torch dtype, or a list of them. It also raises if too little could be
    checked, and warns if a budget left out cases other than the required ones. With
    `fail_on="gross"`, it only warns of a failure that is milder than that.

    The examples of a failure go to `out`, or to opcert-results, and run first from then on. A
    report is written only if `out` is given.
    """
    __tracebackhide__ = True
    from opcert.backends.session.shielding import as_the_judge

    given = {
        "dtype": dtype,
        "device": device,
        "backward": backward,
        "allow": allow,
        "level": level,
        "profile": profile,
        "seed": seed,
        "time_budget": time_budget,
        "fail_on": fail_on,
        "out": out,
    }
    with as_the_judge():  # first, since opcert works out its constants as it is imported
        from opcert.conformance.api.kernel import what_is_wrong

        message = what_is_wrong(kernel, reference, inputs, limits, given)
    if message:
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
    reference: str | None = None,
    inputs: str = "",
    backward: bool = False,
    dtype: str | None = None,
) -> None:
    """Raise AssertionError unless a stored example, given as its path or its content, now passes.

    As in `opcert replay`, the backend runs in a child process, and the timeout and the profile are
    as they were when the example was found. `device` and `options` are never taken from the
    example, and it does not pass without them, nor if the backend declines it. The backend and
    the files of `operators` are looked for beside the file `near`, in the current folder, and then
    in each folder above `near`. The last four are for an example of `opcert check`.
    """
    __tracebackhide__ = True
    from opcert.backends.session.shielding import as_the_judge

    given = {
        "device": device,
        "option": dict(options or {}),
        "timeout": timeout,
        "profile": profile,
        "allow": allow,
        "reference": reference,
        "inputs": inputs,
        "backward": backward,
        "dtype": dtype,
    }
    with as_the_judge():
        from opcert.conformance.api.example import replay_in_test

        status, text = replay_in_test(example, backend, operators, near, given)
    if status:
        raise AssertionError(text)
