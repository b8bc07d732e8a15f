"""The baseline file: what a comparison needs of a report, in a form that suits a repository."""

import json
from dataclasses import dataclass, field, fields, replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from opcert.reports.diff.pairing import DIGEST_LENGTH, gave_up
from opcert.reports.records import FORMAT_VERSION as REPORT_VERSION
from opcert.reports.records import (
    BackendRecord,
    Failure,
    FailureKind,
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

FORMAT_VERSION = 1


@dataclass(frozen=True)
class _Fault:
    kind: FailureKind
    severity: Severity | None = None
    symptoms: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()
    cases: dict[Severity, int] = field(default_factory=dict)
    mostly_wrong_cases: int = 0
    wrong_elements: int = 0
    worst_error: float | None = None
    intermittent: bool = False
    earlier_calls: int = 0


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
    #: It stopped early, after too many crashes or hangs.
    gave_up: bool = False
    declined_cases: int = 0
    unexamined_cases: int = 0
    uncovered: tuple[str, ...] = ()
    override: str | None = None
    waived: tuple[Waived, ...] = ()
    waived_cases: int = 0
    waived_elements: int = 0
    waivers_in_scope: tuple[str, ...] = ()
    faults: tuple[_Fault, ...] = ()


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
    #: For each backend, the capabilities that it declared.
    backends: dict[str, dict[str, str]]
    tests: tuple[_Test, ...]


@cache
def _adapter() -> TypeAdapter[_Baseline]:
    return TypeAdapter(_Baseline)


def render_baseline(report: Report) -> str:
    """One test to a line, and one fault to a line, in an order that keeps a diff small."""
    terms = report.terms
    tests = sorted(map(_test, report.results), key=lambda t: (t.backend, t.op, t.dtypes, t.entry))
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
        tuple(tests),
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
        gave_up=gave_up(result),
        faults=tuple(_Fault(**_shared(failure, _Fault)) for failure in result.failures),
        **{name: getattr(result, name) for name in _AS_IN_A_RESULT},
    )


_AS_IN_A_RESULT = (
    "cases", "declined_cases", "unexamined_cases", "uncovered", "override",
    "waived", "waived_cases", "waived_elements", "waivers_in_scope",
)  # fmt: skip


def _shared(record: object, kind: type) -> dict[str, Any]:
    return {one.name: getattr(record, one.name) for one in fields(kind)}


def read_baseline(path: Path) -> Report:
    """As a report that has only what a comparison reads."""
    if not path.exists():
        hint = "to make one, run without a baseline, and then use `opcert baseline`"
        raise InputError(f"{path}: there is no such baseline; {hint}")
    data = parse_json(read_bytes(path), path)
    if isinstance(data, dict) and "results" in data:
        raise InputError(f"{path}: this is a report; make a baseline of it with `opcert baseline`")
    check_version(data, FORMAT_VERSION, path, "baseline")
    stored = validated(_adapter(), data, path)
    terms = Terms(stored.opcert_version, stored.level, stored.profile, stored.seed)
    terms = replace(terms, max_elements=stored.max_elements, broken_specs=stored.broken_specs)
    run = Run("", 0, True, (), "", environment={"hypothesis": stored.hypothesis_version})
    backends = tuple(BackendRecord(name, "", {}, own) for name, own in stored.backends.items())
    return Report(REPORT_VERSION, {}, terms, run, backends, tuple(map(_result, stored.tests)))


def _result(test: _Test) -> Result:
    failures = (
        Failure(message="", example=None, input_elements=0, **_shared(fault, _Fault))
        for fault in test.faults
    )
    return Result(
        *(test.backend, test.op, test.entry, test.dtypes, test.status, test.dtypes[0]),
        *(f"@{test.device or ''}", 0, "", test.chip),
        reason="it gave up" if test.gave_up else None,
        case_digest=test.case_digest,
        covered={
            "ranks": tuple(test.ranks.split()),
            "shapes": (test.largest,) * bool(test.largest),
        },
        failures=tuple(failures),
        **{name: getattr(test, name) for name in _AS_IN_A_RESULT},
    )
