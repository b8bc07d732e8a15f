"""Running a stored example again: first in a test, in `opcert replay`, or in a user's own test.

A target is a value of --backend. An example records the device and the options that it was found
with, but a replay uses only those that the user gives. If some are lacking, a replay that finds no
fault proves nothing, and so has no verdict.
"""

from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from typing import Any

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.judging.judge import Judgement, run_and_judge
from opcert.conformance.planning.limits import NO_KERNEL, why_withheld
from opcert.conformance.planning.sessions import Sessions
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.definition import Operator, with_operator
from opcert.reference.evaluation import expect
from opcert.reports.examples.file import Example, ReplaySettings
from opcert.reports.files import shell_command
from opcert.reports.text.failure import failure_text
from opcert.reports.text.summary import allowing_text
from opcert.reports.verdicts import Exit
from opcert.specs.errors import printable
from opcert.specs.masking import MASK, masked


def replay(session: Session, example: Example, operator: Operator, accuracy: Accuracy) -> Judgement:
    """Makes the example's calls. Gives the first judgement with a finding, or else the last.

    The `earlier` calls set up state that the fault needs, and count only if they go so wrong that
    the backend needs a restart. An intermittent fault is tried up to `repeats` times.
    """
    if example.earlier or example.repeats > 1:
        session.restart()  # the fault was confirmed in a fresh process, so begin with one
    for earlier in example.earlier:
        judgement = run_and_judge(session, with_operator(earlier, operator), accuracy)
        if judgement.outcome.kind.needs_restart:
            return judgement
    case = with_operator(example.case, operator)
    expected = expect(case, accuracy)
    for _ in range(example.repeats):
        judgement = run_and_judge(session, case, accuracy, expected)
        if judgement.findings or judgement.outcome.kind is OutcomeKind.DECLINED:
            break
    return judgement


def replay_on(
    example: Example, operator: Operator, target: str, sessions: Sessions, given: Mapping[str, Any]
) -> tuple[Exit, str]:
    """Starts a backend and replays one example on it. Gives the exit status and the text to show.

    `given` has the options as the user typed them. A timeout or profile among them replaces the
    example's. The example's device and options are never used, since a backend may import or run
    what they name.
    """
    settings, stored = sessions.settings, example.settings
    device = settings.first_device
    # The flags that the example was found with, and that this replay was not given.
    lacking: list[str] = []
    with closing(sessions.start(target, device=device)) as session:
        try:
            name, _ = session.identify()
            is_same_backend = name == stored.backend or masked(target) == stored.target
            if is_same_backend:
                lacking = stored.lacking(device, settings.option)
                if not given.get("timeout"):
                    session.spec = replace(session.spec, timeout=stored.timeout)
            capabilities = session.open()
            if is_same_backend and session.device == stored.device:
                # The backend may default to the example's device, so that --device is not needed.
                lacking = stored.lacking(session.device, settings.option)
            accuracy = accuracy_of(example.settings)
            accuracy = accuracy.allowing(capabilities.allowances, capabilities.flushes_subnormals)
            if given.get("profile"):
                accuracy = accuracy.under(settings.profile)
            refusal = why_withheld(with_operator(example.case, operator), capabilities)
            if not session.supports(example.case.call.entry):
                refusal = NO_KERNEL
            judgement = None if refusal else replay(session, example, operator, accuracy)
        except BackendError as error:
            lines = [f"backend {masked(target)} {error}", *what_to_give(lacking)]
            raise BackendError("\n".join(lines)) from None
    if judgement is None or judgement.outcome.kind is OutcomeKind.DECLINED:
        why = judgement.outcome.message if judgement else refusal
        lines = [printable(f"NOT RUN on {name}: {why}"), *what_to_give(lacking)]
        return Exit.NOTHING_CHECKED, "\n".join(lines)
    rule = "its own tolerance" if accuracy.tolerance else f"{accuracy.profile} profile"
    rule += allowing_text(sorted(accuracy.allowances))
    where = printable(f"on {name} ({session.device}, {rule})")
    return _verdict(judgement, example.repeats, where, lacking)


def _verdict(
    judgement: Judgement, repeats: int, where: str, lacking: Sequence[str]
) -> tuple[Exit, str]:
    """The exit status and text for a replay that ran. `where` is as in "on torch (cpu, ...)"."""
    if judgement.findings:
        failures = (failure_text(finding.failure()) for finding in judgement.findings)
        return Exit.FAILED, "\n".join([f"FAILS {where}", *failures, *what_to_give(lacking)])
    # The user's code has Triton kernels, and none of them ran.
    if (launches := judgement.outcome.launches) and not launches.launched:
        return Exit.NOTHING_CHECKED, f"NO VERDICT {where}: {launches.what_is_missing}"
    if lacking:
        lines = [f"NO VERDICT {where}: the fault may need what is missing", *what_to_give(lacking)]
        return Exit.NOTHING_CHECKED, "\n".join(lines)
    times = f", {repeats} times" if repeats > 1 else ""
    return Exit.OK, f"passes {where}{times}"


def what_to_give(flags: Sequence[str]) -> list[str]:
    """Lines that ask for the flags which an example was found with, and a replay lacks."""
    if not flags:
        return []
    command = shell_command(flags)
    lines = [f"A device or option is never taken from an example. If you trust it, give {command}"]
    if MASK in command:
        lines.append(f"Put the real value in place of {MASK}.")
    return lines


def accuracy_of(stored: ReplaySettings) -> Accuracy:
    """The accuracy that an example was judged by, without its backend's flushing of subnormals."""
    tolerance = Tolerance(*stored.tolerance) if stored.tolerance else None
    return Accuracy(Profile(stored.profile), tolerance).allowing(stored.allowances)
