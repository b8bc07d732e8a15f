"""Writing and reading `report.json`."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter

from opcert.reports.ledger import check_ledger
from opcert.reports.masking import masked_report
from opcert.reports.migration import migrate_report
from opcert.reports.records import FORMAT_VERSION, Report
from opcert.reports.verdicts import conclude
from opcert.specs.documents import MIB, check_version, parse_json, read_bytes, validated
from opcert.specs.errors import InputError

NAME = "report.json"
_MAX_BYTES = 512 * MIB


@cache
def adapter() -> TypeAdapter[Report]:
    return TypeAdapter(Report)


def render(report: Report) -> str:
    """The text of report.json. Each result is one line: compact, and good for grep and diff."""
    data = adapter().dump_python(report, mode="json")
    lines = ",\n".join(json.dumps(result, allow_nan=False) for result in data.pop("results"))
    head = json.dumps(data, indent=1, allow_nan=False).removesuffix("\n}")
    return f'{head},\n "results": [\n{lines}\n]}}\n'


def read_report(path: Path) -> Report:
    """A report, from its file or its folder."""
    path = path / NAME if path.is_dir() else path
    data = parse_json(read_bytes(path, _MAX_BYTES), path)
    if isinstance(data, dict) and "tests" in data and "results" not in data:
        raise InputError(f"{path}: this is a baseline, which only --baseline takes, not a report")
    check_version(data, FORMAT_VERSION, path, "report")
    migrate_report(data)
    report = validated(adapter(), data, path)
    names = {backend.name for backend in report.backends}
    if missing := names - report.verdicts.keys():
        raise InputError(f"{path}: backend {min(missing)!r} has no verdict")
    if unlisted := {result.backend for result in report.results} - names:
        raise InputError(f"{path}: {min(unlisted)!r} has results, but is not among the backends")
    for result in report.results:
        check_ledger(result, path)
    return masked_report(_with_checked_verdicts(report))


def _with_checked_verdicts(report: Report) -> Report:
    """A file's verdicts are not believed. They follow from its results, as they did in the run."""
    concluded = conclude(report.terms, report.run, report.backends, report.results)
    notes = [
        f"the file calls {name} {report.verdicts[name]}, but its results make it {verdict}"
        for name, verdict in concluded.verdicts.items()
        if verdict is not report.verdicts[name]
    ]
    run = replace(concluded.run, notes=(*notes, *concluded.run.notes))
    return replace(concluded, run=run, baseline=report.baseline)
