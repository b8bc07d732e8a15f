"""Running a stored example again."""

from dataclasses import replace

from opcert.backends.outcome import Ending
from opcert.backends.session.base import Launch
from opcert.conformance.examiner import Examiner
from opcert.conformance.judging.judge import Judgement
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.acceptance.rules import Tolerance
from opcert.reference.evaluation import expect
from opcert.reports.examples.file import Example, Setting


def replay(examiner: Examiner, example: Example) -> Judgement:
    """The first judgement that finds something, or the last."""
    if example.earlier or example.repeats > 1:
        examiner.station.driver.reset()  # as when it was confirmed
    for case in example.earlier:
        judgement = examiner.examine(case)
        if judgement.outcome.ending.spoils:
            return judgement
    expected = expect(example.case, examiner.accuracy)
    for _ in range(example.repeats):
        judgement = examiner.examine(example.case, expected)
        if judgement.findings or judgement.outcome.ending is Ending.DECLINED:
            break
    return judgement


def accuracy_of(setting: Setting, flushes: frozenset[str]) -> Accuracy:
    """The accuracy that an example was judged by, with what the backend now declares."""
    tolerance = Tolerance(*setting.tolerance) if setting.tolerance else None
    return Accuracy(Profile(setting.profile), tolerance, flushes)


def restored(launch: Launch, setting: Setting, name: str, with_timeout: bool) -> Launch:
    """The example's circumstances, for whatever was not given, if this is the backend it came from.

    Otherwise a fault that needs a device or an option would seem to be gone.
    """
    if name != setting.backend and launch.target != setting.target:
        return launch
    return replace(
        launch,
        device=launch.device or setting.device,
        options={**setting.options, **launch.options},
        timeout=setting.timeout if with_timeout else launch.timeout,
    )
