"""What crosses between a worker and its child, beyond what any runner has to carry."""

from contextlib import closing
from dataclasses import fields

import numpy as np
import pytest
from libraries import case_of, copying

from opcert.backends.outcome import Launches, Outcome
from opcert.backends.process.child import ChildSession
from opcert.backends.process.replies import ordinary_outcome_from
from opcert.backends.protocol.cbor import ProtocolError
from opcert.backends.session.base import BackendSpec

ONES = np.ones(2, np.float32)


def child_of(project, body):
    return closing(ChildSession(BackendSpec(project.backend(body), folder=project.folder)))


def test_all_that_a_backend_can_put_in_an_outcome_arrives(project):
    body = """
        def run(self, call):
            from opcert.backends.outcome import Launches, Outcome, OutcomeKind, Tuning, Unwritten

            if call.attrs:
                return Outcome(OutcomeKind.DECLINED, message="slow", log="trace", work=9)
            time.sleep(0.05)
            return Outcome(
                OutcomeKind.RETURNED,
                (np.float32([1, 2]),),
                unwritten=Unwritten.marked(0, np.uint8([0, 1]), "y"),
                alternatives=((np.arange(5000),),),
                changed="x",
                wrong_nesting="nesting",
                stray_access="stray",
                race="race",
                alternative_cause="cause",
                sharing=frozenset({(0, 2), (1, 2)}),
                overwritten="y",
                launches=Launches(
                    {"a", "b"}, {"c"}, True, {"tf32"}, (Tuning("a", "N=4", 2),)
                ),
                work=7,
                compiles=3,
                wraps_when_large="wrap",
                fails_when_large="grid",
                untried_when_large="why",
                remark="remark",
            )
    """
    with child_of(project, body) as session:
        returned = session.run(copying(ONES))
        declined = session.run(case_of("Any", [ONES], [ONES], slow=True))
    plain = {
        "kind": "returned",
        "message": "",
        "log": "",
        "changed": "x",
        "wrong_nesting": "nesting",
        "stray_access": "stray",
        "race": "race",
        "alternative_cause": "cause",
        "sharing": {(0, 2), (1, 2)},
        "overwritten": "y",
        "launches": Launches({"a", "b"}, {"c"}, True, {"tf32"}, (("a", "N=4", 2),)),
        "work": 7,
        "compiles": 3,
        "wraps_when_large": "wrap",
        "fails_when_large": "grid",
        "untried_when_large": "why",
        "remark": "remark",
    }
    assert {name: getattr(returned, name) for name in plain} == plain
    assert returned.outputs[0].tolist() == [1, 2] and returned.unwritten.elements.tolist() == [1]
    assert returned.alternatives[0][0].tolist() == list(range(5000)) and returned.seconds >= 0.05
    assert (declined.message, declined.log, declined.work) == ("slow", "trace", 9)
    checked_apart = {"outputs", "unwritten", "alternatives", "seconds"}
    set_by_the_worker = {"earlier_calls", "stopped", "is_invalid"}
    assert {field.name for field in fields(Outcome)} == {*plain, *checked_apart, *set_by_the_worker}


@pytest.mark.parametrize("remark", ["changed", "overwritten", "alternative_cause"])
def test_a_remark_arrives_though_the_outputs_are_those_asked_for(project, remark):
    body = f"""
        def run(self, call):
            from opcert.backends.outcome import Outcome, OutcomeKind

            return Outcome(OutcomeKind.RETURNED, call.inputs[:1], {remark}="said")
    """
    with child_of(project, body) as session:
        assert getattr(session.run(copying(ONES)), remark) == "said"


def test_an_output_of_the_right_size_keeps_its_own_dtype_and_shape(project):
    body = "def run(self, call): return np.ones(call.attrs['size'], call.attrs['kind'])"
    with child_of(project, body) as session:
        for size, kind in ((2,), "int32"), ((1, 2), "float32"):
            (output,) = session.run(case_of("Any", [ONES], [ONES], size=size, kind=kind)).outputs
            assert (output.shape, output.dtype) == (size, kind)


@pytest.mark.parametrize(
    "value", [None, [], [0.1], [-1.0, ONES.view("u1").data], [0.1, memoryview(b"short")], [0.1, ""]]
)
def test_the_short_form_of_an_outcome_is_checked_too(value):
    with pytest.raises(ProtocolError):
        ordinary_outcome_from(value, copying(ONES))


def test_attributes_keep_their_python_types(project):
    attrs = {"axes": (0, 1), "pads": [(1, 2)], "phase": 1j, "huge": 10**30, "axis": np.int64(1)}
    with child_of(project, "def run(self, call): raise Unsupported(repr(call.attrs))") as session:
        assert session.run(case_of("Any", [ONES], [ONES], **attrs)).message == repr(attrs)


@pytest.mark.parametrize(
    ("written", "afterwards", "message"),
    [
        (b"stray text", "time.sleep(600)", "the process was stopped: sent a bad reply"),
        (b"\x10\0\0", "os.abort()", "the process was killed by SIGABRT"),
    ],
    ids=["garbled", "cut short"],
)
def test_a_kernel_that_spoils_the_replies_has_crashed(project, written, afterwards, message):
    body = f"""
        def run(self, call):
            import fcntl

            if call.inputs[0][0] == 0:
                for fd in map(int, os.listdir("/proc/self/fd")):
                    is_pipe = Path(f"/proc/self/fd/{{fd}}").is_fifo()
                    if is_pipe and fcntl.fcntl(fd, fcntl.F_GETFL) & os.O_WRONLY:
                        os.write(fd, {written!r})
                {afterwards}
            return call.inputs[0]
    """
    with child_of(project, body) as session:
        first, second = session.run_batch([copying(ONES), copying(0 * ONES), copying(ONES)])
        assert (first.kind, second.kind) == ("returned", "crash")
        assert second.message.startswith(message)
        assert session.run(copying(ONES)).kind == "returned"
