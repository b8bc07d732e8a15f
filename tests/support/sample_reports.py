"""Reports made from records, for tests that need no run."""

import random
from dataclasses import replace

from opcert.reports.ledger import case_list
from opcert.reports.records import (
    BackendRecord,
    CurvePoint,
    Errors,
    Excerpt,
    FailingCases,
    Failure,
    FailureKind,
    Ledger,
    Mismatch,
    Number,
    Origin,
    Result,
    Run,
    Severity,
    SourceFile,
    Status,
    Terms,
    Waived,
)
from opcert.reports.verdicts import conclude

DTYPES = "float16", "bfloat16", "float32", "double", "int8", "uint8", "int32", "int64", "bool"
COVERED = {
    "ranks": tuple("012345678"),
    "shapes": ("2^k", "2^k + 1", "2^k - 1", "empty", "one element", "past 2^20 elements"),
    "layouts": ("contiguous", "stepped", "transposed", "broadcast"),
    "values": ("every", "landmarks", "normal", "special", "wide"),
    "attributes": ("defaults", "base", "base + scale", "scale + shift"),
}
ONE, TWO = Number("1.0", "0x3c00"), Number("2.0", "0x4000")


def failure(kind="value", **changes):
    plain = Failure(
        FailureKind(kind),
        "1 of 1 elements is wrong",
        f"examples/{kind}.npz",
        1,
        (Excerpt("x", "float16", (1,), (Number("0.0", "0x0000"),)),),
        mismatch=Mismatch(0, (0,), TWO, ((ONE, ONE),), "1.0", 1024.0),
        replay_arguments=("--backend", "npu.py:Npu"),
        origin=Origin(((2, 4),), {}, (2, 4), 2, ("0009", "0001")),
        severity=Severity.GROSS,
        cases={Severity.GROSS: 10},
        wrong_elements=100,
        symptoms=("a wrong number",),
        case_list="0-9",
    )
    return replace(plain, **changes)


def result(status="passed", op="Exp", dtype="float16", backend="npu", **changes):
    entry = changes.pop("entry", f"{op}_{dtype}")
    tested = status in ("passed", "waived", "partial", "failed")
    plain = Result(
        *(backend, op, entry, (dtype,), Status(status), dtype, f"{backend}-{entry}", 0, "a.json"),
        reason=None if status in ("passed", "waived", "failed") else f"why {status}",
        cases=100 * tested,
        declined_cases=5 * (status == "partial"),
        elements=1000 * tested,
        case_digest="same" * tested,
        failures=(failure(),) * (status == "failed"),
        waived=(Waived("w", "value", 1),) * (status == "waived"),
    )
    plain = replace(plain, **changes)
    return replace(plain, ledger=ledger_of(plain)) if tested and "ledger" not in changes else plain


def ledger_of(one):
    """What is waived has the first cases, and what is declined the last."""
    failing = [FailingCases(f.kind, f.severity, f.case_list) for f in one.failures]
    faults = (waived for waived in one.waived if waived.kind in list(FailureKind))
    failing += [FailingCases(FailureKind(w.kind), None, case_list(range(w.cases))) for w in faults]
    judged = 105 - one.declined_cases
    return Ledger(case_list(range(judged)), case_list(range(judged, 105)), tuple(failing))


def report(*results, finished=True, shortfalls=(), backends=None, **terms):
    names = dict.fromkeys(one.backend for one in results)
    specs = (SourceFile("a.json", "5e" * 32),)
    return conclude(
        replace(Terms("0.1.0", "standard", "standard", 0, specs), **terms),
        Run(
            "2026-01-02T03:04:05+00:00",
            1.5,
            finished,
            ("opcert", "run"),
            "out",
            None,
            {},
            shortfalls,
        ),
        backends or [BackendRecord(name, "npu.py:Npu") for name in names],
        [replace(one, position=i) for i, one in enumerate(results)],
    )


def large_report(count=10_000, failing=0.05):
    """Heavier than a real run: every float result has a full curve, and figures do not repeat."""
    rng, results = random.Random(0), []
    ends = [sign * 2.0**k for sign in (-1, 1) for k in range(-13, 21)]
    curves = [
        tuple(
            CurvePoint(
                x, x + abs(x) / 2, round(rng.uniform(0, 2), 4), round(rng.uniform(2, 4), 3), 0
            )
            for x in sorted(ends)
        )
        for _ in range(count // 2)
    ]

    def number():
        return Number(repr(rng.gauss(0, 1)), f"0x{rng.getrandbits(32):08x}")

    for i in range(count):
        dtype, op = DTYPES[i // 2 % 9], f"Operator{i // 36}"
        status = rng.choices(["passed", "partial", "unsupported"], [90, 4, 6])[0]
        status = "failed" if rng.random() < failing else status
        entry = f"{op}_{rng.getrandbits(128):032x}"
        one = result(status, op, dtype, ("npu", "torch")[i % 2], entry=entry, spec=f"{op}.json")
        if one.cases:
            counts = tuple(rng.randrange(10 ** (7 - k)) for k in range(7))
            errors = Errors(round(rng.uniform(0, 9), 3), round(rng.random(), 4), (*counts, 0, 0, 0))
            one = replace(
                one,
                cases=rng.randrange(200, 900),
                elements=rng.randrange(10**6, 10**8),
                open_elements=rng.randrange(10**4),
                case_digest=f"{rng.getrandbits(64):016x}",
                seconds=round(rng.uniform(0, 30), 3),
                covered={**COVERED, "forms": (f"form {i // 18}",)},
                errors=replace(errors, curve=curves.pop()) if dtype in DTYPES[:4] else None,
            )
        if one.failures:
            rows = tuple(f"{rng.getrandbits(64):064b}" for _ in range(32))
            fault = failure(
                message=f"fault number {i}",
                example=f"examples/{entry}.npz",
                inputs=(Excerpt("x", dtype, (17,), tuple(number() for _ in range(16))),),
                origin=Origin(((99, 257),), {}, (99, 257), 1024, rows),
                log="".join(f'  File "kernel.py", line {rng.randrange(999)}\n' for _ in range(30)),
            )
            one = replace(one, failures=(fault,))
        results.append(one)
    files = {one.spec: SourceFile(one.spec, f"{rng.getrandbits(256):064x}") for one in results}
    return report(*results, specs=tuple(files.values()))
