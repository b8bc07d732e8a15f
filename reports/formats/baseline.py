"""The baseline file: what a comparison needs of a report, in a form that suits a repository."""

import json
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Annotated

from pydantic import Field, TypeAdapter

from opcert.reports.diff.known import DIGEST_LENGTH, keeps_its_cases, processor_of
from opcert.reports.ledger import check_ledger, packed, read_cases
from opcert.reports.migration import migrate_baseline
from opcert.reports.records import FORMAT_VERSION as REPORT_VERSION
from opcert.reports.records import (
    BackendRecord,
    Draw,
    FailingCases,
    Failure,
    FailureKind,
    Ledger,
    Report,
    Result,
    Run,
    Severity,
    Status,
    Terms,
    Waived,
)
from opcert.specs.documents import check_version, parse_json, read_bytes, validated
from opcert.specs.errors import InputError

FORMAT_VERSION = 2


@dataclass(frozen=True)
class _Fault:
    kind: FailureKind
    #: None for what a waiver excuses.
    severity: Severity | None = None
    #: These three are for whoever reads the file. A comparison reads only the list.
    symptoms: tuple[str, ...] = ()
    cases: int = 0
    elements: int = 0
    case_list: str = ""


@dataclass(frozen=True)
class _Test:
    backend: str
    op: str
    #: The main input's comes first.
    dtypes: Annotated[tuple[str, ...], Field(min_length=1)]
    entry: str
    status: Status
    chip: str | None = None
    #: Set if the test ran once on each device.
    device: str | None = None
    case_digest: str = ""
    #: The ranks that ran, and the size that the largest tensor went past.
    ranks: str = ""
    largest: str = ""
    cases: int = 0
    declined_cases: int = 0
    uncovered: tuple[str, ...] = ()
    override: str | None = None
    waived: tuple[Waived, ...] = ()
    waivers_in_scope: tuple[str, ...] = ()
    #: The rest is its ledger, if its operator has known faults or declines cases.
    draw: Draw | None = None
    judged: str | None = None
    declined: str = ""
    unsteady: tuple[FailureKind, ...] = ()
    faults: tuple[_Fault, ...] = ()


_AS_IN_A_RESULT = "cases", "declined_cases", "uncovered", "override", "waived", "waivers_in_scope"


@dataclass(frozen=True)
class _Baseline:
    format_version: int
    opcert_version: str
    hypothesis_version: str
    level: str
    profile: str
    seed: int
    max_elements: int | None
    broken_specs: tuple[str, ...]
    #: For each backend, the capabilities that it declared, and what it ran on.
    backends: dict[str, dict[str, str]]
    tests: tuple[_Test, ...]
    processors: dict[str, str] = field(default_factory=dict)


@cache
def _adapter() -> TypeAdapter[_Baseline]:
    return TypeAdapter(_Baseline)


def render_baseline(report: Report) -> str:
    """One test to a line, and one way to fail to a line, in an order that keeps a diff small."""
    terms, operators = report.terms, defaultdict(list)
    for result in report.results:
        operators[result.backend, result.op].append(result)
    tests = [
        _with_ledger(_test(result), result) if keeps_its_cases(siblings) else _test(result)
        for siblings in operators.values()
        for result in siblings
    ]
    baseline = _Baseline(
        FORMAT_VERSION,
        terms.opcert_version,
        report.run.environment.get("hypothesis", ""),
        terms.level,
        terms.profile,
        terms.seed,
        terms.max_elements,
        terms.broken_specs,
        {backend.name: backend.declarations for backend in report.backends},
        tuple(sorted(tests, key=lambda test: (test.backend, test.op, test.dtypes, test.entry))),
        {backend.name: processor_of(backend) for backend in report.backends},
    )
    data = _adapter().dump_python(baseline, mode="json", exclude_defaults=True)
    lines = ",\n".join(map(_test_lines, data.pop("tests")))
    head = json.dumps(data, indent=1).removesuffix("\n}")
    return f'{head},\n "tests": [\n{lines}\n ]\n}}\n'


def _test_lines(test: dict[str, list[object]]) -> str:
    faults = ",\n".join(f"    {json.dumps(fault)}" for fault in test.pop("faults", ()))
    line = f"  {json.dumps(test)}"
    return f'{line.removesuffix("}")}, "faults": [\n{faults}\n  ]}}' if faults else line


def _test(result: Result) -> _Test:
    sizes = [name for name in result.covered.get("shapes", ()) if name.startswith("past 2^")]
    return _Test(
        result.backend,
        result.op,
        tuple(dict.fromkeys([result.dtype, *result.dtypes])),
        result.entry,
        result.status,
        result.chip,
        result.id.partition("@")[2] or None,
        case_digest=result.case_digest[:DIGEST_LENGTH],
        ranks=" ".join(result.covered.get("ranks", ())),
        largest=max(sizes, default=""),
        **{name: getattr(result, name) for name in _AS_IN_A_RESULT},
    )


def _with_ledger(test: _Test, result: Result) -> _Test:
    if not (ledger := result.ledger):
        return test

    def fault(line: FailingCases) -> _Fault:
        alike = (f for f in result.failures if (f.kind, f.severity) == (line.kind, line.severity))
        symptoms = tuple(dict.fromkeys(failure.symptoms[0] for failure in alike))
        counts = read_cases(line.cases)
        elements = sum(counts.values()) if line.kind is FailureKind.VALUE else 0
        return _Fault(line.kind, line.severity, symptoms, len(counts), elements, packed(line.cases))

    test = replace(
        test, draw=ledger.draw, judged=packed(ledger.judged), declined=packed(ledger.declined)
    )
    return replace(test, unsteady=ledger.unsteady, faults=tuple(map(fault, ledger.failing)))


def read_baseline(path: Path) -> Report:
    """As a report that has only what a comparison reads."""
    if not path.exists():
        hint = "to make one, run without a baseline, and then use `opcert baseline`"
        raise InputError(f"{path}: there is no such baseline; {hint}")
    data = parse_json(read_bytes(path), path)
    if isinstance(data, dict) and "results" in data:
        raise InputError(f"{path}: this is a report; make a baseline of it with `opcert baseline`")
    check_version(data, FORMAT_VERSION, path, "baseline")
    migrate_baseline(data)
    stored = validated(_adapter(), data, path)
    terms = Terms(stored.opcert_version, stored.level, stored.profile, stored.seed)
    terms = replace(terms, max_elements=stored.max_elements, broken_specs=stored.broken_specs)
    run = Run("", 0, True, (), "", environment={"hypothesis": stored.hypothesis_version})
    backends = tuple(
        BackendRecord(name, "", {}, declared, host=stored.processors.get(name))
        for name, declared in stored.backends.items()
    )
    results = tuple(map(_result, stored.tests))
    for result in results:
        check_ledger(result, path)
    return Report(REPORT_VERSION, {}, terms, run, backends, results)


def _result(test: _Test) -> Result:
    ledger = None
    if test.judged is not None:
        failing = tuple(FailingCases(one.kind, one.severity, one.case_list) for one in test.faults)
        ledger = Ledger(test.judged, test.declined, failing, test.unsteady, test.draw)
    covered = {
        "ranks": tuple(test.ranks.split()),
        "shapes": (test.largest,) if test.largest else (),
    }
    return Result(
        *(test.backend, test.op, test.entry, test.dtypes, test.status, test.dtypes[0]),
        *(f"@{test.device or ''}", 0, "", test.chip),
        case_digest=test.case_digest,
        covered=covered,
        ledger=ledger,
        failures=tuple(
            Failure(one.kind, "", None, 0, severity=one.severity, symptoms=one.symptoms)
            for one in test.faults
            if one.severity and one.symptoms
        ),
        **{name: getattr(test, name) for name in _AS_IN_A_RESULT},
    )
