"""The protocol as its page gives it, and what becomes of a command that does not keep to it."""

import re
import struct
import sys
import tracemalloc
import zlib
from contextlib import closing

import numpy as np
import pytest
from far import c_runner, command, runner_file
from harness import ROOT
from hypothesis import given
from hypothesis import strategies as st
from libraries import compile_broken, copying

from opcert.backends.outcome import BackendError
from opcert.backends.protocol.cbor import ProtocolError, decoded, encoded
from opcert.backends.protocol.frames import framed
from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.ahead import new_session

ONES = np.ones(2, np.float32)
TENSOR = {"dtype": "float32", "shape": [2], "data": ONES.tobytes()}


def frame(name, value=None):
    return b"".join(framed(name, value))


def raw_frame(body):
    return struct.pack("<Q", len(body)) + body + struct.pack("<I", zlib.crc32(body))


def returned(**changes):
    return frame("outcome", {"kind": "returned", "outputs": [TENSOR | changes]})


OPENED = b"opcert-runner 1\n" + frame("done", "board") + frame("done", {})
RIGHT = returned() + frame("done")


@pytest.fixture(scope="module")
def saying(tmp_path_factory):
    """A session whose command says these bytes whatever it is asked, and then runs `after`."""
    folder = tmp_path_factory.mktemp("saying")
    spec = BackendSpec(command("sh", "-c", "cat said; . ./after"), timeout=1, folder=folder)
    with closing(new_session(spec)) as session:

        def start(said, after="exit 3"):
            session.suspend()
            (folder / "said").write_bytes(said)
            (folder / "after").write_text(after)
            session.error = session.capabilities = None
            return session

        yield start


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (23, "17"), (24, "1818"), (1000, "1903e8"), (10**12, "1b000000e8d4a51000"),
        (-1000, "3903e7"), (1.1, "fb3ff199999999999a"), (None, "f6"), (True, "f5"),
        ("ü", "62c3bc"), (b"\1\2", "420102"), ({"a": 1, "b": [2, 3]}, "a26161016162820203"),
    ],
)  # fmt: skip
def test_the_encoding_is_that_of_rfc_8949(value, text):
    assert encoded(value).hex() == text
    assert decoded(memoryview(bytes.fromhex(text)), 9) == value


@given(st.binary(max_size=24))
def test_any_bytes_are_a_value_or_a_protocol_error(data):
    try:
        value = decoded(memoryview(data), 100)
    except ProtocolError:
        return
    assert encoded(decoded(memoryview(encoded(value)), 100)) == encoded(value)


def test_the_frame_on_the_page_is_right():
    (text,) = re.findall(
        r"```text\n(0b .*?)```", (ROOT / "docs/reference/protocol.md").read_text(), re.S
    )
    digits = "".join(line.partition("   ")[0] for line in text.splitlines())
    assert bytes.fromhex(digits) == frame("done", "demo")


def test_a_runner_of_version_1_that_shares_no_code_with_opcert(project):
    """It was written from the page, and it never changes."""
    backend = command(sys.executable, "-I", ROOT / "tests/backends/runners/runner_1.py")
    status, output = project.smoke(backend, "--catalogue", op="Neg", dtype="int32")
    assert status == 0 and project.result()["status"] == "passed", output


def test_a_banner_before_the_greeting_is_passed_over(saying):
    session = saying(b"starting ./opcert-runner ./a.so\n$ " + OPENED + RIGHT)
    assert session.run(copying(ONES)).outputs[0].tolist() == [1, 1]


@pytest.mark.parametrize(
    ("said", "complaint"),
    [
        (b"no such board\n", "greeted opcert, and the command exited with status 3\nno such"),
        (b"y\n" * 40_000, "no runner greeted opcert in the first 65,536 bytes"),
        (b"opcert-runner 2\n", "speaks version 2, and this opcert speaks version 1"),
        (b"opcert-runner 1\r\n", "changes bytes, as a terminal does"),
        (b"opcert-runner 1\n" + frame("done", 5), "done: Input should be a valid string"),
        (OPENED.replace(frame("done", {}), frame("done", {"strided": 1})), "done.strided: Input"),
        (OPENED.replace(frame("done", {}), frame("error", "no card")), "be started: no card"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)  # fmt: skip
def test_a_command_that_is_no_runner_gets_its_reason(saying, said, complaint):
    with pytest.raises(BackendError, match=re.escape(complaint)):
        saying(said).open()


BAD_REPLIES = {
    "a message stopped after 9 of its": RIGHT[:17],
    "the length of a message stopped after 3": RIGHT[:3],
    "claims 1,099,511,627,776 bytes": struct.pack("<Q", 1 << 40),
    "its length was b'DEBUG: r'": b"DEBUG: running\n" + RIGHT,
    "wrong checksum": RIGHT.replace(ONES.tobytes(), (2 * ONES).tobytes()),
    "too many items": raw_frame(b"\x9b" + b"\x7f" * 8 + b"\x80" * (1 << 18)),
    "nests them too deeply": raw_frame(b"\x81" * 5000),
    "not an array of a name and a value": raw_frame(b"\x01"),
    "no message 'hello'": frame("hello"),
    "0 of 1 calls had an outcome": frame("done"),
    "an outcome came when none was due": returned() * 2,
    "tensor of shape [3] has 8 bytes": returned(shape=[3]),
    "has 0 bytes": returned(shape=[0, 1 << 62, 1 << 62], data=b""),
    "unknown dtype 'O'": returned(dtype="O"),
    "outcome.kind": frame("outcome", {"kind": "timeout"}),
    "does not mark elements": frame(
        "outcome", {"kind": "returned", "unwritten": {"output": 0, "marks": b"\1"}}
    ),
    "more than 10,000 notices": frame("compiling", False) * 10_001,
}


@pytest.mark.parametrize("complaint", BAD_REPLIES)
def test_a_bad_reply_gets_a_clear_error_and_the_command_starts_again(saying, complaint):
    with pytest.raises(BackendError, match=f"sent a bad reply: .*{re.escape(complaint)}"):
        (session := saying(OPENED + BAD_REPLIES[complaint])).run(copying(ONES))
    (session.spec.folder / "said").write_bytes(OPENED + RIGHT)
    assert session.run(copying(ONES)).kind == "returned"


def test_a_reply_that_never_ends_is_refused_in_bounded_memory(saying):
    session = saying(OPENED + struct.pack("<Q", 1 << 22), after="cat /dev/zero")
    tracemalloc.start()
    with pytest.raises(BackendError, match="wrong checksum"):
        session.run(copying(ONES))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 1 << 23


def test_a_reply_that_stalls_is_not_the_kernels_hang(saying):
    with pytest.raises(BackendError, match="stopped after 9 of its"):
        saying(OPENED + RIGHT[:17], after="sleep 600").run(copying(ONES))


def test_a_command_that_takes_no_more_input_is_a_hang(saying):
    outcome = saying(OPENED, after="sleep 600").run(copying(np.ones(1 << 20, np.float32)))
    assert (outcome.kind, outcome.message) == ("timeout", "no answer after 1 s")


def test_a_call_that_always_cuts_the_link_is_a_crash(saying):
    outcome = saying(OPENED, after="echo panic >&2; exit 3").run(copying(ONES))
    assert outcome.message == "the link was lost, and the command exited with status 3"
    assert (outcome.kind, outcome.log) == ("crash", "panic\n")


def test_a_link_that_drops_once_accuses_no_kernel(saying):
    session = saying(OPENED, after="[ -e mended ] && mv mended said; exit 255")
    (session.spec.folder / "mended").write_bytes(OPENED + RIGHT)
    with pytest.raises(BackendError, match=r"not when it was repeated: .* status 255"):
        session.run(copying(ONES))
    assert session.run(copying(ONES)).kind == "returned"


def test_a_call_that_takes_the_board_down_for_good_is_a_crash(saying):
    outcome = saying(OPENED, after=": > said; exit 255").run(copying(ONES))
    assert outcome.kind == "crash" and "status 255" in outcome.message


def test_a_bad_reply_to_close_is_no_fault_of_the_backend(saying):
    (session := saying(OPENED + frame("done")[:-1] + b"?")).open()
    session.closing_fault = None
    session.suspend()
    assert session.closing_fault is None


#: It passes on what it reads, slowly or with a bit flipped in what is large.
RELAY = """
import os, subprocess, sys, time
runner = subprocess.Popen(sys.argv[2:], stdin=subprocess.PIPE, bufsize=0)
while data := bytearray(os.read(0, 1000)):
    if len(data) == 1000 and sys.argv[1] == "slow":
        time.sleep(0.1)
    elif len(data) == 1000:
        data[500] ^= 1
    runner.stdin.write(data)
"""


@pytest.mark.parametrize("language", ["c", "python"])
def test_a_slow_or_noisy_link_accuses_no_kernel(language, tmp_path):
    runner = [c_runner()] if language == "c" else [sys.executable, runner_file("python")]
    far, case = [*runner, compile_broken(tmp_path / "a.so")], copying(np.ones(10_000, np.float32))
    slow, noisy = (
        new_session(BackendSpec(command(sys.executable, "-c", RELAY, fault, *far), timeout=2.5))
        for fault in ("slow", "noisy")
    )
    with closing(slow), closing(noisy):
        assert slow.run(case).kind == "returned"
        with pytest.raises(BackendError, match=r"cannot go on: .* wrong checksum"):
            noisy.run(case)


def test_a_runner_may_limit_the_calls_in_a_batch(saying):
    opened = OPENED.replace(frame("done", {}), frame("done", {"max_calls": 1}))
    assert len(saying(opened + RIGHT * 3).run_batch([copying(ONES)] * 3)) == 3


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["exec:"], "has no command after exec:"),
        (["exec:ssh 'board"], "cannot be split into words: no closing quotation"),
        (["exec:./gone; touch made"], "./gone;: No such file or directory"),
        (["exec:echo $(touch made) > made"], "$(touch made) > made"),
        (["exec:touch made", "--in-process"], "--in-process does not go with"),
    ],
)
def test_a_command_is_words_and_no_shell(project, arguments, complaint):
    status, output = project.opcert("run", "--backend", *arguments)
    assert status == 2 and complaint in output and "Traceback" not in output, output
    assert not (project.folder / "made").exists()
