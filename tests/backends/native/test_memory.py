"""What guard pages, canaries and poison find in a native library, and what they call it."""

import re
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from libraries import VERSIONED, case_of, compile_broken, compile_library, copying, loaded

from opcert.backends.native.buffers import FILLS
from opcert.backends.outcome import OutcomeKind
from opcert.backends.process.child import ChildSession
from opcert.backends.session.base import BackendSpec, Request
from opcert.backends.session.calling import run_case
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.judging.judge import judge
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import with_operator
from opcert.reference.registry import declared_for
from opcert.specs.call import Layout
from opcert.specs.dtypes import DTYPES

FIVE = np.arange(1, 6, dtype=np.float32)
X, Y = "input 0 (x)", "output 0 (y)"


@pytest.fixture(scope="module")
def session(tmp_path_factory):
    path = compile_broken(tmp_path_factory.mktemp("broken") / "libbroken.so")
    with closing(ChildSession(BackendSpec(str(path)))) as child:
        yield child


@pytest.fixture
def run(session):
    def run(fault, x=FIVE, timeout=None, **options):
        options = {"fault": fault, **{key: str(value) for key, value in options.items()}}
        session.spec = replace(session.spec, options=options)
        session.restart()
        case = copying(x)
        return judge(
            with_operator(case, declared_for(case.call.entry)),
            session.run(case, timeout),
            Accuracy(),
        )

    return run


def found(judgement):
    return [(str(finding.kind), finding.message) for finding in judgement.findings]


@pytest.mark.parametrize(
    ("fault", "options", "message"),
    [
        ("over-read", {}, f"read 4 bytes past the end of {X}"),
        ("over-read", {"bytes": 44}, f"read 44 bytes past the end of {X}"),
        ("over-read", {"bytes": 9000}, f"read 9,000 bytes past the end of {X}"),
        ("far-read", {"bytes": 100_000}, f"read 100,000 bytes past the end of {X}"),
        ("far-read", {"bytes": 8_000_000}, f"read at least 8,000,000 bytes past the end of {X}"),
        ("under-read", {}, f"read 4 bytes before the start of {X}"),
        ("under-read", {"bytes": 24, "over_read": 64}, f"read 24 bytes before the start of {X}"),
        ("reads-past-output", {}, f"read 4 bytes past the end of {Y}"),
        ("over-read-in-threads", {}, f"read 4 bytes past the end of {X}"),
        (
            "over-read",
            {"bytes": 36, "over_read": 32},
            f"read 36 bytes past the end of {X}, with over_read = 32",
        ),
        # 20 bytes of data leave 44 of padding, and the guard moves 64 bytes at a time.
        ("over-read", {"bytes": 48, "alignment": 64}, f"read 48 to 108 bytes past the end of {X}"),
        ("over-write", {}, f"wrote 4 bytes past the end of {Y}"),
        ("over-write", {"bytes": 1}, f"wrote 1 byte past the end of {Y}"),
        ("over-write", {"bytes": 5000}, f"wrote 5,000 bytes past the end of {Y}"),
        ("over-write", {"alignment": 64}, f"wrote 4 bytes past the end of {Y}"),
        ("over-write", {"over_read": 32}, f"wrote 4 bytes past the end of {Y}"),
        ("under-write", {}, f"wrote 4 bytes before the start of {Y}"),
        ("under-write", {"bytes": 3000}, f"wrote 3,000 bytes before the start of {Y}"),
        ("writes-past-input", {}, f"wrote 4 bytes past the end of {X}"),
        ("writes-back", {}, f"wrote at least 1 byte past the end of {Y}"),
        ("over-write-then-decline", {}, f"wrote 4 bytes past the end of {Y}"),
        ("copies-too-much", {"alignment": 64}, f"wrote 4 bytes past the end of {Y}"),
        (
            "copies-too-much",
            {},
            f"wrote 4 bytes past the end of {Y}; read 4 bytes past the end of {X}",
        ),
    ],
)
def test_an_overrun_is_named(run, fault, options, message):
    assert found(run(fault, **options)) == [("out_of_bounds", message)]


@pytest.mark.parametrize(
    ("fault", "pattern"),
    [
        ("runs-away", "wrote at least [0-9,]{7,} bytes past the end of output 0.*SIGSEGV"),
        ("over-read-then-abort", "read at least 1 byte past the end of input 0.*SIGABRT"),
        ("over-read-then-hang", "read at least 1 byte past the end of input 0.*no answer"),
    ],
)
def test_an_overrun_is_still_named_if_the_kernel_never_returns(run, fault, pattern):
    [(kind, message)] = found(run(fault, timeout=2 if "hang" in fault else None))
    assert kind == "out_of_bounds"
    assert re.match(pattern, message)


@pytest.mark.parametrize(
    ("fault", "signal", "log"),
    [
        ("segfault", "SIGSEGV", "The fault was at 0x40"),
        ("raises", "SIGSEGV", "Segmentation fault"),
        ("overflows-stack", "SIGSEGV", ""),
        ("aborts", "SIGABRT", "last words"),
    ],
)
def test_other_deaths_are_crashes(run, fault, signal, log):
    judgement = run(fault)
    [(kind, message)] = found(judgement)
    assert kind == "crash"
    assert signal in message
    assert log in judgement.outcome.log


@pytest.mark.parametrize("size", [1, 5, 8, 1024, 20_000])
def test_a_declared_over_read_is_allowed(run, size):
    assert not found(run("over-read", np.ones(size, np.float32), bytes=32, over_read=32))


def test_an_over_read_is_found_through_alignment_once_a_tensor_fills_its_block(run):
    assert not found(run("over-read", alignment=64))
    [(kind, _)] = found(run("over-read", np.ones(16, np.float32), alignment=64))
    assert kind == "out_of_bounds"


@pytest.mark.parametrize("fault", ["uses-over-read", "accumulates"])
def test_garbage_times_zero_shows_in_the_result(run, fault):
    assert [kind for kind, _ in found(run(fault, over_read=32))] == ["value"]


def filled(byte, dtype):
    return np.full(5 * DTYPES[dtype].itemsize, byte, np.uint8).view(DTYPES[dtype])


LIKE_POISON = [
    *(filled(f.poison, dtype) for f in FILLS for dtype in ("int8", "float16", "float32", "int64")),
    np.ones(5, bool),
    np.zeros(5, bool),
]


@pytest.mark.parametrize("x", LIKE_POISON, ids=lambda x: f"{x.dtype}-{x.tobytes()[0]:x}")
def test_poison_neither_accuses_a_right_value_nor_passes_for_one(run, x):
    assert not found(run("none", x))
    for fault, index in [
        ("unwritten-tail", 4),
        ("unwritten-if-aligned", 0),
        ("unwritten-if-misaligned", 0),
    ]:
        judgement = run(fault, x)
        assert found(judgement) == [("value", f"1 of 5 elements of {Y} was never written")]
        assert judgement.findings[0].at == (index,)


@pytest.mark.parametrize("fault", ["wrong-if-aligned", "wrong-if-misaligned"])
def test_the_outputs_of_both_runs_are_judged(run, fault):
    judgement = run(fault)
    assert found(judgement) == [("value", "1 of 5 elements is wrong")]
    assert judgement.findings[0].outcome.outputs[0][0] != FIVE[0]


def test_the_two_runs_may_differ_if_both_are_right(run):
    judgement = run("another-truth-if-aligned", np.ones(5, bool))
    assert judgement.outcome.outputs[0].tobytes()[0] == 7
    assert not found(judgement)


def test_a_changed_input_is_named(run):
    message = f"{X} was changed, first at element 4 of its buffer"
    assert found(run("changes-input")) == [("input_changed", message)]


@pytest.mark.parametrize(
    ("fault", "ending", "message"),
    [
        ("fails", OutcomeKind.EXCEPTION, "opcert_run failed: tiling <b>failed</b> \\xff"),
        ("fails-with-a-code", OutcomeKind.EXCEPTION, "opcert_run returned status -1"),
        ("fills-the-message", OutcomeKind.EXCEPTION, "opcert_run failed: " + "a" * 1024),
        ("declines", OutcomeKind.DECLINED, "too small"),
    ],
    ids=["fails", "code", "full", "declines"],
)
def test_a_status_and_its_message_come_back(run, fault, ending, message):
    outcome = run(fault).outcome
    assert (outcome.kind, outcome.message) == (ending, message)


def test_guards_hold_as_mappings_are_reused_and_grown_in_one_process(session):
    local = loaded(session.spec.target)
    local.ask(Request.OPEN, None, {"fault": "over-read"})
    for size in (5, 5, 300_000, 7):
        # Not through the session, which would start afresh after each overrun.
        outcome = run_case(local.backend, copying(np.ones(size, np.float32)))
        assert outcome.message == f"read 4 bytes past the end of {X}"


def test_a_strided_input_ends_at_its_last_element_and_its_gaps_are_watched(tmp_path):
    source = """
    void opcert_declare(opcert_declarations *d) { d->strided = 1; }
    int32_t opcert_run(const opcert_call *call, char *message) {
        ((int32_t *)call->inputs[0].data)[opcert_attr_named(call, "at")->integer] = 0;
        return OPCERT_OK;
    }"""
    session = InProcessSession(
        BackendSpec(str(compile_library(tmp_path / "a.so", source=VERSIONED + source)))
    )

    def write(at):
        case = case_of("Poke", [FIVE], [FIVE[:0]], at=at)
        return session.run(replace(case, layouts=(Layout((2,), 5),)))

    assert write(3).changed == f"{X} was changed, first at element 3 of its buffer"
    assert write(9).message == f"wrote 4 bytes past the end of {X}"
    assert write(-1).message == f"wrote 4 bytes before the start of {X}"


def test_the_right_one_of_several_outputs_is_named(tmp_path):
    source = """
    int32_t opcert_run(const opcert_call *call, char *message) {
        memset(call->outputs[0].data, 0, 20);
        memset(call->outputs[1].data, 0, opcert_attr_named(call, "bytes")->integer);
        return OPCERT_OK;
    }"""
    session = InProcessSession(
        BackendSpec(str(compile_library(tmp_path / "a.so", source=VERSIONED + source)))
    )

    def write(count):
        return session.run(case_of("Two", [], [FIVE, np.zeros((2, 3), np.int8)], bytes=count))

    assert [array.tolist() for array in write(6).outputs] == [[0] * 5, [[0] * 3] * 2]
    assert write(7).message == "wrote 1 byte past the end of output 1 (y1)"
    left = write(4).unwritten
    assert (left.output, left.elements.tolist()) == (1, [4, 5])
    assert left.message == "2 of 6 elements of output 1 (y1) were never written"
