"""The C example is certified from the command line, and its broken variants are not."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from harness import Project
from inprocess import entry_for, result_on
from libraries import EXAMPLE, compile_broken

#: For each entry: its fault, the kind of failure, its words, and the size that it must shrink to.
BROKEN = {
    ("Exp", "float32"): ("unwritten-tail", "value", "output 0 (y) was never written", 1),
    ("Exp", "float16"): ("under-read", "out_of_bounds", "before the start of input 0 (x)", 1),
    ("Exp", "bfloat16"): ("segfault", "crash", "SIGSEGV", 1),
    ("Round", "float32"): (
        "over-write",
        "out_of_bounds",
        "wrote 4 bytes past the end of output",
        1,
    ),
    ("Round", "float16"): ("under-write", "out_of_bounds", "wrote 2 bytes before the start", 1),
    ("Round", "bfloat16"): ("changes-input", "input_changed", "input 0 (result) was changed", 1),
    # With an alignment of 16, only a multiple of four elements has no more padding than declared.
    ("Round", "int32"): ("reads-17-bytes", "out_of_bounds", "(result), with over_read = 16", 4),
}


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """Built as its Makefile says, with warnings as errors."""
    vendor = Project(shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "c"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    flags = "CFLAGS=-O2 -Wpedantic -Wconversion -Werror"
    status, printed = vendor.command("make", "-B", flags, env={**os.environ, "PATH": path})
    assert status == 0, printed
    return vendor


def test_the_example_passes_on_the_five_operators(example):
    status, printed = example.opcert(
        "run", "--backend", "libkernels.so", "--dtype", "float16", "--level", "smoke"
    )
    assert status == 0, printed
    report = example.report()
    assert {result["status"] for result in report["results"]} == {"passed"}
    assert len({result["op"] for result in report["results"]}) == 5
    [backend] = report["backends"]
    assert backend["name"] == "c-example"
    assert backend["description"]["alignment"] == "one element"
    assert backend["description"]["over_read"] == "0 bytes"


@pytest.mark.parametrize(
    ("op", "dtype"),
    [("Exp", "bfloat16"), ("Round", "float32"), ("Round", "int32"), ("Transpose", "complex64")]
    + [("Addr", dtype) for dtype in ("float32", "int8", "bool")],
)
def test_the_example_passes_in_its_other_code_paths(example, op, dtype):
    result = result_on(str(example.folder / "libkernels.so"), entry_for(op, dtype))
    assert result.elements
    assert not result.failures


@pytest.mark.slow
def test_broken_variants_shrink_and_replay(project, example):
    compile_broken(project.folder / "libbroken.so.1")
    wanted = {entry_for(*key).bin_filename: row for key, row in BROKEN.items()}
    options = [f"--option={entry}={fault}" for entry, (fault, *_) in wanted.items()]
    status, printed = project.opcert(
        "run", "--backend", "libbroken.so.1", "--op", "Exp", "--op", "Round", "--level", "smoke",
        "--option=alignment=16", "--option=over_read=16", *options,
    )  # fmt: skip
    assert status == 1, printed
    assert "c-example declares alignment = 16" in printed
    assert "c-example declares over_read = 16" in printed
    files = []
    for result in project.report()["results"]:
        _, kind, words, size = wanted.pop(result["entry"])
        [failure] = result["failures"]
        assert (failure["kind"], failure["input_elements"]) == (kind, size)
        assert words in failure["message"]
        files.append(Path("opcert-results", failure["example"]))
    assert not wanted

    options += "--option=alignment=16", "--option=over_read=16"
    status, printed = project.opcert("replay", *files, *options, "--backend", "libbroken.so.1")
    assert (status, printed.count("FAILS on")) == (1, len(BROKEN))
    assert all(words in printed for _, _, words, _ in BROKEN.values())
    status, printed = project.opcert(
        "replay", *files, *options, "--backend", example.folder / "libkernels.so"
    )
    assert (status, printed.count("passes on")) == (0, len(BROKEN))
