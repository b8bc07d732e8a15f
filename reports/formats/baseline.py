"""The baseline file: what a comparison needs of a report, in a form that suits a repository.

A team commits this file, and a run with --baseline then fails only on what is new. The file has a
line for each test. If an operator has known faults, its tests also list the cases that fail, in the
notation of ../ledger.py. It is read back as a `Report`, so that ../diff/ need know only reports.
"""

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
    SIZE_CLASS_PREFIX,
    BackendRecord,
    CaseSeed,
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
class _StoredFault:
    """The cases of a test that went wrong in one way: one kind of failure at one severity."""

    kind: FailureKind
    #: None for what a waiver excuses.
    severity: Severity | None = None
    #: `symptoms`, `cases` and `elements` are for people who read the file. The gate uses
    #: `case_list`.
    symptoms: tuple[str, ...] = ()
    cases: int = 0
    elements: int = 0
    case_list: str = ""


@dataclass(frozen=True)
class _StoredTest:
    """The part of a `Result` that a comparison needs."""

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
    #: The remaining fields are the test's ledger. They are set only if some test of its operator
    #: has a fault or declines cases.
    draw: CaseSeed | None = None
    judged: str | None = None
    declined: str = ""
    unsteady: tuple[FailureKind, ...] = ()
    faults: tuple[_StoredFault, ...] = ()


#: The fields that a stored test and a result have alike.
_AS_IN_A_RESULT = "cases", "declined_cases", "uncovered", "override", "waived", "waivers_in_scope"


@dataclass(frozen=True)
class _StoredBaseline:
    format_version: int
    opcert_version: str
    hypothesis_version: str
    level: str
    profile: str
    seed: int
    max_elements: int | None
    broken_specs: tuple[str, ...]
    #: For each backend, the capabilities that it declared.
    backends: dict[str, dict[str, str]]
    tests: tuple[_StoredTest, ...]
    #: For each backend, the processor and hardware that it ran on.
    processors: dict[str, str] = field(default_factory=dict)


@cache
def _adapter() -> TypeAdapter[_StoredBaseline]:
    return TypeAdapter(_StoredBaseline)


def render_baseline(report: Report) -> str:
    """The text of a report's baseline file.

    Each test and each fault has one line, in a fixed order, so that a diff of the file stays small.
    """
    by_operator = defaultdict(list)
    for result in report.results:
        by_operator[result.backend, result.op].append(result)
    tests = []
    for siblings in by_operator.values():
        needs_ledgers = keeps_its_cases(siblings)
        for result in siblings:
            test = _stored_test(result)
            tests.append(_with_ledger(test, result) if needs_ledgers else test)
    tests.sort(key=lambda test: (test.backend, test.op, test.dtypes, test.entry))
    terms = report.terms
    baseline = _StoredBaseline(
        format_version=FORMAT_VERSION,
        opcert_version=terms.opcert_version,
        hypothesis_version=report.run.environment.get("hypothesis", ""),
        level=terms.level,
        profile=terms.profile,
        seed=terms.seed,
        max_elements=terms.max_elements,
        broken_specs=terms.broken_specs,
        backends={backend.name: backend.declarations for backend in report.backends},
        tests=tuple(tests),
        processors={backend.name: processor_of(backend) for backend in report.backends},
    )
    data = _adapter().dump_python(baseline, mode="json", exclude_defaults=True)
    # json cannot indent only some levels, so the list of tests is written here and added last.
    lines = ",\n".join(map(_test_lines, data.pop("tests")))
    head = json.dumps(data, indent=1).removesuffix("\n}")
    return f'{head},\n "tests": [\n{lines}\n ]\n}}\n'


def _test_lines(test: dict[str, list[object]]) -> str:
    """A test's JSON on one line, followed by a line for each of its faults."""
    faults = ",\n".join(f"    {json.dumps(fault)}" for fault in test.pop("faults", ()))
    line = f"  {json.dumps(test)}"
    if not faults:
        return line
    return line.removesuffix("}") + f', "faults": [\n{faults}\n  ]' + "}"


def _stored_test(result: Result) -> _StoredTest:
    """A result as it is stored, without its ledger."""
    sizes = [
        name for name in result.covered.get("shapes", ()) if name.startswith(SIZE_CLASS_PREFIX)
    ]
    return _StoredTest(
        backend=result.backend,
        op=result.op,
        dtypes=(result.dtype, *result.secondary_dtypes),
        entry=result.entry,
        status=result.status,
        chip=result.chip,
        device=result.device_in_id or None,
        case_digest=result.case_digest[:DIGEST_LENGTH],
        ranks=" ".join(result.covered.get("ranks", ())),
        largest=max(sizes, default=""),
        **{name: getattr(result, name) for name in _AS_IN_A_RESULT},
    )


def _with_ledger(test: _StoredTest, result: Result) -> _StoredTest:
    ledger = result.ledger
    if not ledger:
        return test
    return replace(
        test,
        draw=ledger.draw,
        judged=packed(ledger.judged),
        declined=packed(ledger.declined),
        unsteady=ledger.unsteady,
        faults=tuple(_stored_fault(line, result) for line in ledger.failing),
    )


def _stored_fault(line: FailingCases, result: Result) -> _StoredFault:
    alike = (f for f in result.failures if (f.kind, f.severity) == (line.kind, line.severity))
    counts = read_cases(line.cases)
    return _StoredFault(
        kind=line.kind,
        severity=line.severity,
        symptoms=tuple(dict.fromkeys(failure.symptoms[0] for failure in alike)),
        cases=len(counts),
        elements=sum(counts.values()) if line.kind is FailureKind.VALUE else 0,
        case_list=packed(line.cases),
    )


def read_baseline(path: Path) -> Report:
    """A baseline, as a report that has only what a comparison reads."""
    if not path.exists():
        hint = "to make one, run without a baseline, and then use `opcert baseline`"
        raise InputError(f"{path}: there is no such baseline; {hint}")
    data = parse_json(read_bytes(path), path)
    if isinstance(data, dict) and "results" in data:
        raise InputError(f"{path}: this is a report; make a baseline of it with `opcert baseline`")
    check_version(data, FORMAT_VERSION, path, "baseline")
    migrate_baseline(data)
    report = _as_report(validated(_adapter(), data, path))
    for result in report.results:
        check_ledger(result, path)
    return report


def _as_report(stored: _StoredBaseline) -> Report:
    terms = Terms(
        opcert_version=stored.opcert_version,
        level=stored.level,
        profile=stored.profile,
        seed=stored.seed,
        max_elements=stored.max_elements,
        broken_specs=stored.broken_specs,
    )
    environment = {"hypothesis": stored.hypothesis_version}
    run = Run(started="", seconds=0, finished=True, command=(), out="", environment=environment)
    backends = tuple(
        BackendRecord(name, target="", declarations=declared, host=stored.processors.get(name))
        for name, declared in stored.backends.items()
    )
    return Report(REPORT_VERSION, {}, terms, run, backends, tuple(map(_as_result, stored.tests)))


def _as_result(test: _StoredTest) -> Result:
    ledger = None
    if test.judged is not None:
        failing = tuple(FailingCases(f.kind, f.severity, f.case_list) for f in test.faults)
        ledger = Ledger(test.judged, test.declined, failing, test.unsteady, test.draw)
    failures = tuple(
        Failure(
            fault.kind,
            message="",
            example=None,
            input_elements=0,
            severity=fault.severity,
            symptoms=fault.symptoms,
        )
        for fault in test.faults
        if fault.severity and fault.symptoms  # the rest were waived, or part of a graver failure
    )
    covered = {
        "ranks": tuple(test.ranks.split()),
        "shapes": (test.largest,) if test.largest else (),
    }
    return Result(
        backend=test.backend,
        op=test.op,
        entry=test.entry,
        dtypes=test.dtypes,
        status=test.status,
        dtype=test.dtypes[0],
        id=f"@{test.device or ''}",  # a comparison reads only the device, which ends an id
        position=0,
        spec="",
        chip=test.chip,
        case_digest=test.case_digest,
        covered=covered,
        ledger=ledger,
        failures=failures,
        **{name: getattr(test, name) for name in _AS_IN_A_RESULT},
    )
