"""Writing down a test's failures: for each a record for the report, and an example file."""

from dataclasses import astuple, replace

from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.plan import Plan
from opcert.conformance.triage.grouping import MOST_FAILURES
from opcert.conformance.triage.triage import Triage
from opcert.reports.examples.file import EXAMPLES, Example, ReplaySettings, can_store, encode
from opcert.reports.masking import masked_failure
from opcert.reports.records import CaseSeed, Result
from opcert.specs.allowances import checked_allowances
from opcert.specs.masking import Secrets


def with_failures(
    result: Result, triage: Triage, plan: Plan, draw: CaseSeed | None = None
) -> tuple[Result, dict[str, bytes]]:
    """The result with its failures and its ledger, and the bytes of each example file by name.

    `draw` is the seed of the test's cases, which the ledger records.
    """
    spec, accuracy, dtype = triage.probe.session.spec, triage.probe.accuracy, result.dtype
    tolerance = astuple(accuracy.tolerance) if accuracy.tolerance else None
    # Masks secrets, such as a password in a backend's options, in all that is stored.
    secrets = Secrets({})
    found_under = ReplaySettings(
        spec.name,
        spec.target,
        spec.device,
        plan.settings.option,
        plan.settings.timeout,
        str(accuracy.profile),
        tolerance,
        checked_allowances(accuracy.allowances),
    ).masked(secrets)
    replay_arguments = _replay_arguments(spec, plan, dtype)
    failures, files, families = [], {}, triage.grouping.families()
    # A family is the groups that are reported as one failure. Its first group gives the example.
    for group, *others in families[:MOST_FAILURES]:
        finding = group.example or group.start.finding
        if not group.is_steady:
            triage.cases.unsteady.add(finding.kind)
        facts = (
            *finding.facts,
            *group.facts.about(finding, triage.passed, [one.facts for one in others]),
        )
        failure = replace(group.failure(others), replay_arguments=replay_arguments, facts=facts)
        failure = masked_failure(failure, secrets)
        if can_store(finding.case):  # a very large case gets no file
            got, right = finding.outcome.outputs, tuple(one.values for one in finding.expected)
            example = Example(
                finding.case, got, right, failure, found_under, finding.earlier, finding.repeats
            )
            if content := encode(example):
                name = example.file_name(dtype)
                files[name], failure = content, replace(failure, example=f"{EXAMPLES}/{name}")
        failures.append(failure)
    # The cases of the failures that are past the limit are only counted.
    untold = {name for family in families[MOST_FAILURES:] for one in family for name in one.cases}
    result = replace(result, failures=tuple(failures), unexamined_cases=len(untold))
    return replace(result, ledger=triage.cases.ledger(draw)), files


def _replay_arguments(spec: BackendSpec, plan: Plan, dtype: str) -> tuple[str, ...]:
    """The flags of `opcert replay` for a test's examples. Empty if no command can replay them."""
    of_source = plan.source.replay_arguments(plan.settings, dtype)
    if of_source is None:
        return ()
    looks_like_a_flag = spec.target.startswith("-")
    words = [f"--backend={spec.target}"] if looks_like_a_flag else ["--backend", spec.target]
    if spec.device:
        words.append(f"--device={spec.device}")
    return *words, *plan.settings.arguments("option"), *of_source
