"""Writing down a test's confirmed findings: a record for the report, and an example file."""

from dataclasses import astuple, replace

from opcert.conformance.settings.options import Settings
from opcert.conformance.triage.triage import Triage
from opcert.reports.examples.file import EXAMPLES, Example, ReplaySettings, encode
from opcert.reports.records import Failure


def failures_of(
    triage: Triage, settings: Settings, dtype: str
) -> tuple[tuple[Failure, ...], dict[str, bytes]]:
    """The failures, and the content of their example files by name."""
    spec, accuracy = triage.session.spec, triage.accuracy
    tolerance = astuple(accuracy.tolerance) if accuracy.tolerance else None
    found_under = ReplaySettings(
        spec.name, spec.target, spec.device, settings.option, settings.timeout,
        str(accuracy.profile), tolerance,
    )  # fmt: skip
    replay_arguments = (
        *([f"--backend={spec.target}"] if spec.target[:1] == "-" else ["--backend", spec.target]),
        *([f"--device={spec.device}"] if spec.device else []),
        *settings.arguments("option", "operators"),
    )
    failures, files = [], {}
    for finding in triage.confirmed.values():
        failure = replace(
            finding.failure(),
            replay_arguments=replay_arguments,
            facts=(*finding.facts, *triage.facts.about(finding)),
            origin=triage.facts.origin(finding.kind),
        )
        got, right = finding.outcome.outputs, tuple(output.values for output in finding.expected)
        example = Example(
            finding.case, got, right, failure, found_under, finding.earlier, finding.repeats
        )
        if content := encode(example):
            name = example.file_name(dtype)
            files[name], failure = content, replace(failure, example=f"{EXAMPLES}/{name}")
        failures.append(failure)
    return tuple(failures), files
