"""opcert.h: what a library is given, what it declares, and why it may be refused."""

import ctypes
import json
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from libraries import (
    CC,
    CXX,
    HEADER,
    IDLE,
    SOURCES,
    VERSIONED,
    case_of,
    compile_library,
    copying,
    loaded,
)

from opcert.backends.base import Capabilities
from opcert.backends.native import abi
from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import BackendSpec, Request
from opcert.backends.session.calling import run_case
from opcert.backends.session.in_process import InProcessSession
from opcert.specs.call import Call, Case, Layout, Output
from opcert.specs.dtypes import DTYPES
from opcert.specs.entry import AttrSpec, Entry, TensorSpec

STRICT = "-Wall", "-Wextra", "-Wpedantic", "-Wconversion", "-Wshadow", "-Werror"
ONE = np.ones(1, np.float32)

ENTRY = Entry(
    "Mix",
    "Mix_é",
    (TensorSpec("a", "bfloat16", format="NCHW"), None, TensorSpec("b", "int64", dynamic=True)),
    (None, TensorSpec("p", "bool", dynamic=True), TensorSpec("q", "double")),
    (AttrSpec("mode", "mean", selects=True), AttrSpec("axis", 0)),
    chip="chip9",
)


@pytest.fixture(scope="module")
def echo_path(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("echo") / "libecho.so", SOURCES / "echo.c")


@pytest.fixture
def echo(echo_path):
    session = loaded(str(echo_path))
    session.ask(Request.OPEN, None, {})
    return session


@pytest.fixture(scope="module")
def idle(tmp_path_factory):
    return compile_library(tmp_path_factory.mktemp("idle") / "idle.so", source=VERSIONED + IDLE)


@pytest.mark.parametrize(
    ("compiler", "language", "standard"), [(CC, "c", "c99"), (CXX, "c++", "c++11")]
)
def test_the_header_is_clean_and_exports_what_it_declares(tmp_path, compiler, language, standard):
    run = "int32_t opcert_run(const opcert_call *c, char *m) { return opcert_fail(m, c->op); }\n"
    flags = f"-std={standard}", "-fvisibility=hidden", *STRICT
    path = tmp_path / "lib.so"
    compile_library(path, *flags, source=VERSIONED + run, compiler=compiler, language=language)
    assert run_case(loaded(path).backend, copying(ONE)).message == "opcert_run failed: Transpose"


def test_the_header_and_its_python_mirror_agree(tmp_path):
    facts = {
        "OPCERT_ABI_VERSION": abi.VERSION,
        **{f"OPCERT_{n}": getattr(abi, n) for n in ("OK", "UNSUPPORTED", "FAILED", "ABSENT")},
        **{f"OPCERT_{n}": getattr(abi, n) for n in ("MESSAGE_SIZE", "NO_LIMIT")},
        **{f"OPCERT_ATTR_{kind.name}": kind.value for kind in abi.AttrType},
        **{f"OPCERT_{DTYPES[n].name.upper()}": code for n, code in abi.DTYPE_CODES.items()},
    }
    for struct in (
        abi.TensorStruct,
        abi.AttrStruct,
        abi.CallStruct,
        abi.PairStruct,
        abi.DeclarationsStruct,
    ):
        name = f"opcert_{struct.__name__.removesuffix('Struct').lower()}"
        facts[f"sizeof({name})"] = ctypes.sizeof(struct)
        facts |= {f"offsetof({name}, {f})": getattr(struct, f).offset for f, _ in struct._fields_}
    checks = "".join(f'_Static_assert({left} == {right}, "");\n' for left, right in facts.items())
    compile_library(tmp_path / "lib.so", source=f"#include <stddef.h>\n{VERSIONED}{checks}")
    assert set(re.findall(r"^OPCERT_EXPORT .*?(\w+)\(", HEADER.read_text(), re.M)) == {
        *abi.FUNCTIONS
    }
    assert abi.DTYPE_CODES.keys() == DTYPES.keys()


def test_version_1_keeps_its_layout():
    """Libraries are built against it. To change it, add a version."""
    layouts = {
        struct.__name__.removesuffix("Struct"): " ".join(
            f"{f}@{getattr(struct, f).offset}" for f, _ in struct._fields_
        )
        for struct in (abi.TensorStruct, abi.AttrStruct, abi.CallStruct, abi.DeclarationsStruct)
    }
    assert layouts == {
        "Tensor": "data@0 shape@8 strides@16 name@24 format@32 "
        "dtype@40 item_size@44 rank@48 slot@52",
        "Attr": "name@0 type@8 integer@16 real@24 string@32 items@40 count@48",
        "Call": "op@0 entry@8 chip@16 inputs@24 outputs@32 attrs@40 "
        "input_count@48 output_count@56 attr_count@64",
        "Declarations": "alignment@0 over_read@8 flushes_subnormals@16 max_rank@24 "
        "max_elements@32 shape_pool@40 strided@48 degenerate_shapes@52",
    }


def test_a_call_carries_every_sort_of_tensor(echo):
    inputs = np.zeros((2, 3), DTYPES["bfloat16"]), None, np.array(1), np.zeros((0, 2), np.int64)
    flags = Output((3,), DTYPES["bool"])
    call = Call(ENTRY, inputs, {}, (flags, flags, Output((2, 5), DTYPES["double"])))
    seen = json.loads(
        run_case(echo.backend, Case(call, (Layout((1, 4), 3), None, None, None), (1, 1, 2))).message
    )
    assert seen["names"] == ["Mix", "Mix_é", "chip9"]
    assert seen["prepared"] == 1
    # Name, format, slot, dtype, width, each axis's size and stride, and misalignment (-1: NULL).
    assert seen["inputs"] == [
        ["a", "NCHW", 0, 11, 2, [[2, 1], [3, 4]], 0],
        ["", "", 1, 0, 0, [], -1],
        ["b", "ND", 2, 5, 8, [], 0],
        ["b", "ND", 2, 5, 8, [[0, 2], [2, 1]], 0],
    ]
    assert seen["outputs"] == [
        ["", "", 0, 0, 0, [], -1],
        ["p", "ND", 1, 1, 1, [[3, 1]], 0],
        ["p", "ND", 1, 1, 1, [[3, 1]], 0],
        ["q", "ND", 2, 13, 8, [[2, 5], [5, 1]], 0],
    ]


def test_a_call_carries_every_sort_of_attribute(echo):
    attrs = {
        "none": None, "flag": True, "least": -(2**63), "real": 0.1, "text": "naïve", "empty": [],
        "ints": [1, -2], "reals": [0.5], "flags": [False, True], "texts": ["a", ""],
        "pads": [[1, 2], [], [3]],
    }  # fmt: skip
    seen = json.loads(run_case(echo.backend, case_of("Any", [ONE], [ONE], **attrs)).message)[
        "attrs"
    ]
    assert repr(seen) == repr(attrs)


def test_supports_sees_the_entry_and_the_attributes_that_it_fixes(echo):
    assert echo.ask(Request.SUPPORTS, ENTRY)
    seen = json.loads(echo.backend.describe()["log"])
    assert [tensor[2:4] for tensor in seen["inputs"]] == [[0, 11], [1, 0], [2, 5]]
    assert seen["attrs"] == {"mode": "mean"}
    assert not echo.ask(Request.SUPPORTS, replace(ENTRY, op="Missing"))
    assert not echo.ask(Request.SUPPORTS, replace(ENTRY, inputs=(TensorSpec("a", "int4"),)))


def test_a_failure_to_prepare_is_a_failure(echo):
    outcome = run_case(echo.backend, case_of("Hard", [ONE], [ONE]))
    assert outcome.kind is OutcomeKind.EXCEPTION
    assert outcome.message == "opcert_prepare failed: no registers"


def test_open_declare_describe_and_close(echo):
    description = {
        "log": "npu:1 tile=64 é=a=b",
        "interface": "opcert.h version 1",
        "alignment": "256 bytes",
        "over_read": "32 bytes",
    }
    declared = Capabilities(
        strided=True, flushes_subnormals=("bfloat16", "float32"), degenerate_shapes=False,
        max_rank=5, max_elements=2**33, shape_pool=7, description=description,
        alignment=256, over_read=32,
    )  # fmt: skip
    assert echo.ask(Request.OPEN, "npu:1", {"tile": "64", "é": "a=b"}) == declared
    echo.ask(Request.CLOSE)
    assert echo.backend.describe()["log"] == "closed"
    with pytest.raises(BackendError, match="opcert_open failed: there is no npu:9"):
        echo.ask(Request.OPEN, "npu:9", {})


def test_two_functions_are_enough(idle):
    session = loaded(str(idle))
    assert replace(session.ask(Request.OPEN, None, {}), description={}) == Capabilities()
    assert session.ask(Request.SUPPORTS, ENTRY)
    assert run_case(session.backend, copying(ONE)).unwritten
    session.ask(Request.CLOSE)


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("alignment = 48", "alignment must be a power of two up to 4096, not 48"),
        ("alignment = 0", "alignment must be a power of two up to 4096, not 0"),
        ("over_read = -1", "over_read must be 0 to 1048576, not -1"),
        ("max_elements = 0", "max_elements must be"),
        ("flushes_subnormals = 1", "must be made of OPCERT_DTYPE_BIT"),
        ("flushes_subnormals = OPCERT_DTYPE_BIT(OPCERT_INT8)", "int8 has no subnormals"),
    ],
)
def test_a_bad_declaration_is_refused(tmp_path, statement, complaint):
    declare = f"void opcert_declare(opcert_declarations *d) {{ d->{statement}; }}"
    path = compile_library(tmp_path / "lib.so", source=VERSIONED + IDLE + declare)
    with pytest.raises(BackendError, match=complaint):
        loaded(path).open()


@pytest.mark.parametrize(
    ("target", "name"),
    [
        ("libx.so", "x"),
        ("libm.so.6", "m"),  # the file here, not the system's
        ("libx.so.1.2.3", "x"),
        ("out: dir/kernels.so", "kernels"),
        ("./kernels.plugin", "kernels.plugin"),
    ],
)
def test_ways_to_name_a_library(tmp_path, idle, target, name):
    (tmp_path / target).parent.mkdir(exist_ok=True)
    (tmp_path / target).write_bytes(idle.read_bytes())
    assert loaded(target, tmp_path).identify()[0] == name


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        (
            "int opcert_abi_version(void) { return 2; }",
            "implements version 2 of opcert.h.*version 1",
        ),
        ("int other(void) { return 0; }", "does not export opcert_abi_version"),
        (VERSIONED, "does not export opcert_run"),
        (f"{VERSIONED}{IDLE} int gone(void); int f(void) {{ return gone(); }}", "symbol.*gone"),
    ],
    ids=["version", "no version", "no run", "undefined"],
)
def test_a_library_that_does_not_fit_is_refused(tmp_path, source, complaint):
    with pytest.raises(BackendError, match=complaint):
        loaded(str(compile_library(tmp_path / "lib.so", source=source)))


@pytest.mark.parametrize(
    ("target", "complaint"),
    [
        ("libgone.so", "there is no file .*libgone.so$"),
        ("build/gone", "there is no file .*build/gone$"),
        ("text.so", "text.so is not a shared library"),
        ("text.so:Kernels", "named by its path alone, as in text.so$"),
    ],
)
def test_what_is_no_library_is_refused(tmp_path, target, complaint):
    (tmp_path / "text.so").write_text("int main() {}")
    with pytest.raises(BackendError, match=complaint):
        loaded(target, tmp_path)


def test_fast_math_holds_in_the_kernels_and_nowhere_else(tmp_path):
    source = """
    int32_t opcert_run(const opcert_call *call, char *message) {
        *(float *)call->outputs[0].data = *(float *)call->inputs[0].data * 0.5f;
        return OPCERT_OK;
    }"""
    # Newer compilers leave this file, which turns on flush-to-zero, out of shared libraries.
    startup = subprocess.check_output([CC, "-print-file-name=crtfastmath.o"], text=True).strip()
    path = compile_library(tmp_path / "lib.so", "-ffast-math", startup, source=VERSIONED + source)
    tiny = np.array([2.0**-126], np.float32)
    session = InProcessSession(BackendSpec(str(path)))
    for _ in range(2):
        assert session.run(case_of("Halve", [tiny], [tiny])).outputs[0].tobytes() == bytes(4)
        assert (tiny * np.float32(0.5)).view(np.uint32) == 1 << 22
        session.restart()


def test_the_header_command_prints_where_it_is(project):
    status, printed = project.opcert("header")
    assert status == 0
    assert Path(printed.strip()).samefile(HEADER)
