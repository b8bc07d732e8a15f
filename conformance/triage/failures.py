"""Writing down a test's faults: for each a record for the report, and an example file."""

from collections.abc import Sequence
from dataclasses import astuple, replace

from opcert.conformance.settings.options import Settings
from opcert.conformance.triage.faults.fault import Fault
from opcert.conformance.triage.sorting import FaultSorter
from opcert.reports.examples.file import EXAMPLES, Example, ReplaySettings, can_store, encode
from opcert.reports.masking import masked_failure
from opcert.reports.records import Failure
from opcert.specs.allowances import checked_allowances
from opcert.specs.masking import Secrets


def failures_of(
    faults: Sequence[Fault], sorter: FaultSorter, settings: Settings, dtype: str
) -> tuple[tuple[Failure, ...], dict[str, bytes]]:
    """The failures, and the content of their example files by name."""
    spec, accuracy = sorter.session.spec, sorter.accuracy
    tolerance = astuple(accuracy.tolerance) if accuracy.tolerance else None
    found_under = ReplaySettings(
        spec.name, spec.target, spec.device, settings.option, settings.timeout,
        str(accuracy.profile), tolerance, checked_allowances(accuracy.allowances),
    ).masked(secrets := Secrets({}))  # fmt: skip
    replay_arguments: tuple[str, ...] = (
        *([f"--backend={spec.target}"] if spec.target[:1] == "-" else ["--backend", spec.target]),
        *([f"--device={spec.device}"] if spec.device else []),
        *settings.arguments("option", "operators", "reference", "inputs", "backward"),
        *([f"--dtype={dtype}"] if settings.pair else []),
    )
    if settings.pair and settings.pair.given_kernel is not None:  # no command could name it
        replay_arguments = ()
    failures, files = [], {}
    for fault in faults:
        finding = fault.finding
        facts = (*finding.facts, *fault.facts.about(finding, sorter.passed))
        failure = replace(fault.failure(), replay_arguments=replay_arguments, facts=facts)
        failure = masked_failure(failure, secrets)
        if can_store(finding.case):
            got, right = finding.outcome.outputs, tuple(one.values for one in finding.expected)
            example = Example(
                finding.case, got, right, failure, found_under, finding.earlier, finding.repeats
            )
            if content := encode(example):
                name = example.file_name(dtype)
                files[name], failure = content, replace(failure, example=f"{EXAMPLES}/{name}")
        failures.append(failure)
    return tuple(failures), files
