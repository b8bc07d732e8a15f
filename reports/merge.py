"""Joining the reports of a run's shards.

A *shard* is one part of a run, as from `--shard 2/4`. The merged report can certify a backend only
if every shard is there once, and all had the same settings and the same build of the backend.
"""

import os
from collections.abc import Sequence
from dataclasses import fields, replace

from opcert.reports.records import BackendRecord, Report, Result, Terms
from opcert.reports.sweep import join_sweeps
from opcert.reports.verdicts import conclude, shortfalls_once_merged


def merge(labelled: Sequence[tuple[str, Report]], out: str) -> tuple[Report, list[str]]:
    """The merged report, and a line for each problem, such as a missing shard.

    Each report comes with a label that names it in those lines. `out` is the output folder. Any
    problem keeps every verdict at `incomplete` or worse.
    """
    reports = [report for _, report in labelled]
    runs = [report.run for report in reports]
    results = _joined_results(reports)
    # A *shortfall* is a reason why a run cannot certify, such as a filter on operators.
    shortfalls = [text for report in reports for text in shortfalls_once_merged(report)]
    have_finished = all(run.finished for run in runs)
    problems = _shard_problems(reports) + _disagreements(labelled)
    if have_finished and not (problems or shortfalls):
        problems = _missing_results(results)
    run = replace(
        runs[0],
        started=min(run.started for run in runs),
        seconds=sum(run.seconds for run in runs),
        finished=have_finished and not problems,
        command=tuple(word for word in runs[0].command if not word.startswith("--shard=")),
        out=out,
        shard=None,
        tests=len(results),
        folder=os.path.relpath(os.curdir, out),
        shortfalls=tuple(dict.fromkeys([*problems, *shortfalls])),
        notes=tuple(dict.fromkeys(note for run in runs for note in run.notes)),
    )
    return conclude(reports[0].terms, run, _joined_backends(reports), results), problems


def join_backends(known: BackendRecord, other: BackendRecord) -> BackendRecord:
    """Join the records from two workers or shards. One may never have opened the backend."""
    fuller = known if known.description or known.declarations else other
    return replace(fuller, error=known.error or other.error)


def _joined_results(reports: Sequence[Report]) -> list[Result]:
    """The results of all shards. In a sweep each shard has a part of each, which are joined."""
    by_id: dict[str, Result] = {}
    for report in reports:
        for result in report.results:
            earlier_part = by_id.get(result.id)
            by_id[result.id] = join_sweeps(earlier_part, result) if earlier_part else result
    return list(by_id.values())


def _joined_backends(reports: Sequence[Report]) -> list[BackendRecord]:
    by_name: dict[str, BackendRecord] = {}
    for report in reports:
        for backend in report.backends:
            by_name[backend.name] = join_backends(by_name.get(backend.name, backend), backend)
    return list(by_name.values())


def _shard_problems(reports: Sequence[Report]) -> list[str]:
    """A line for each shard that is missing or repeated, or one if the totals disagree."""
    shards = [report.run.shard or (1, 1) for report in reports]
    counts = sorted({count for _, count in shards})
    if len(counts) > 1:
        return [f"the shards disagree on how many there are: {' and '.join(map(str, counts))}"]
    (count,) = counts
    numbers = [number for number, _ in shards]
    missing = [f"shard {n}/{count} is missing" for n in range(1, count + 1) if n not in numbers]
    repeated = sorted({n for n in numbers if numbers.count(n) > 1})
    return missing + [f"shard {n}/{count} is given more than once" for n in repeated]


def _missing_results(results: Sequence[Result]) -> list[str]:
    """A line that says how many results were lost, if any were.

    Results are numbered from 0 by `position`, so a missing number is a lost result. That holds only
    if the run finished and had no filter.
    """
    if any(result.sweep for result in results):  # a sweep takes only some of the planned tests
        return []
    positions = {result.position for result in results}
    missing = max(positions, default=-1) + 1 - len(positions)
    return [f"at least {missing:,} of the run's results are missing"] if missing > 0 else []


def _disagreements(labelled: Sequence[tuple[str, Report]]) -> list[str]:
    """A line for each report whose settings or backends are not those of the first."""
    first_label, first = labelled[0]
    builds: dict[str, object] = {}
    problems = []
    for label, report in labelled:
        differences = _differing_terms(first.terms, report.terms)
        if [b.name for b in report.backends] != [b.name for b in first.backends]:
            differences.append("backends")
        for backend in filter(report.has_run_cases, report.backends):
            build = _build_of(backend)
            if builds.setdefault(backend.name, build) != build:
                differences.append(f"what {backend.name} declares or describes")
        if differences:
            problems.append(f"{label} differs from {first_label} in {', '.join(differences)}")
    return problems


def _build_of(backend: BackendRecord) -> object:
    """What must be equal between shards. They may run on different cards of one kind."""
    description = dict(backend.description)
    device_type = description.pop("device", "").partition(":")[0]
    return backend.declarations, description, device_type


def _differing_terms(first: Terms, other: Terms) -> list[str]:
    """The names of the settings that differ between two runs."""
    first, other = _without_paths(first), _without_paths(other)
    names = (field.name for field in fields(Terms))
    return [name for name in names if getattr(first, name) != getattr(other, name)]


def _without_paths(terms: Terms) -> Terms:
    """The settings with file paths blanked, since the same files lie elsewhere on each machine."""
    return replace(
        terms,
        specs=tuple(replace(file, path="") for file in terms.specs),
        broken_specs=(),
        reference="a function" if terms.reference else None,
        operators=tuple(replace(file, path="") for file in terms.operators),
    )
