"""Removing secrets, such as a token in a backend's options, from reports and failures.

It is done both when a report is written and when it is read. A `Secrets` has two operations: `mask`
finds a secret in a setting by its name or form, replaces it and remembers it. `hide` replaces the
remembered secrets wherever they occur in free text, such as a log.
"""

from collections.abc import Sequence
from dataclasses import replace

from opcert.reports.records import BackendRecord, Failure, Report, Result
from opcert.specs.masking import Secrets

#: The flags of opcert whose values go to a backend.
_FLAGS = ("--backend", "--against", "--device", "--option")


def masked_report(report: Report) -> Report:
    terms, run = report.terms, report.run
    targets = [backend.target for backend in report.backends]
    secrets = Secrets(terms.options, [terms.against, *targets])
    # These two lines may add to `secrets`, so they come before it is tested or used by `hide`.
    command = _masked_arguments(run.command, secrets)
    backends = tuple(_masked_backend(backend, secrets) for backend in report.backends)
    if not secrets:
        return report
    against = terms.against and secrets.mask(terms.against)
    terms = replace(terms, options=secrets.mask_options(terms.options), against=against)
    run = replace(
        run,
        command=command,
        shortfalls=tuple(map(secrets.hide, run.shortfalls)),
        notes=tuple(map(secrets.hide, run.notes)),
    )
    results = tuple(_masked_result(result, secrets) for result in report.results)
    return replace(report, terms=terms, run=run, backends=backends, results=results)


def masked_failure(failure: Failure, secrets: Secrets) -> Failure:
    return replace(
        failure,
        replay_arguments=_masked_arguments(failure.replay_arguments, secrets),
        message=secrets.hide(failure.message),
        log=secrets.hide(failure.log),
        symptoms=tuple(map(secrets.hide, failure.symptoms)),
    )


def _masked_arguments(words: Sequence[str], secrets: Secrets) -> tuple[str, ...]:
    """A command line with its secrets masked.

    Only the values of `_FLAGS` are looked at. `--inputs tokens=128`, for one, is no secret.
    """
    return tuple(
        secrets.mask(word) if previous in _FLAGS or word.partition("=")[0] in _FLAGS else word
        for previous, word in zip(["", *words], words, strict=False)
    )


def _masked_backend(backend: BackendRecord, secrets: Secrets) -> BackendRecord:
    description = secrets.mask_options(backend.description)
    return replace(
        backend,
        target=secrets.mask(backend.target),
        description={name: secrets.hide(text) for name, text in description.items()},
        error=backend.error and secrets.hide(backend.error),
    )


def _masked_result(result: Result, secrets: Secrets) -> Result:
    return replace(
        result,
        reason=result.reason and secrets.hide(result.reason),
        device=result.device and secrets.hide(secrets.mask(result.device)),
        failures=tuple(masked_failure(failure, secrets) for failure in result.failures),
    )
