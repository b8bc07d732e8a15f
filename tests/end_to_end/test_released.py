"""Programs written against a release keep working.

tests/released/ has a fixed copy of each release's examples/, with its opcert.h in include/. Never
edit those copies.
"""

import importlib
import shutil
import sys

import pytest
from harness import ROOT

from opcert.backends import Backend

RELEASES = sorted((ROOT / "tests/released").iterdir())
SMOKE = "--level", "smoke"


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def released(request, project):
    shutil.copytree(request.param, project.folder / "examples")
    return project


def statuses(project):
    return {(result["op"], result["status"]) for result in project.report()["results"]}


def test_the_python_backend(released):
    run = "run", "--backend", "examples/vendor_backend.py:MyNpu", "--dtype", "float32"
    status, output = released.opcert(*run, *SMOKE)
    assert status == 0, output
    assert statuses(released) == {
        *((op, "passed") for op in ("Exp", "Transpose")),
        *((op, "unsupported") for op in ("Addr", "Expand", "Round")),
    }
    assert released.report()["backends"][0]["description"] == {"kernels": "1.0.0"}


def test_the_own_operators(released):
    files = "--operators", "examples/own_operator.py", "--specs", "examples/specs"
    backend = "--backend", "examples/own_operator.py:MyKernels"
    status, output = released.opcert("run", *files, *backend, *SMOKE)
    assert status == 0, output
    assert statuses(released) == {("Softsign", "passed"), ("LeakyRelu", "passed")}


@pytest.mark.sampled
@pytest.mark.parametrize("header", ["current", "released"])
def test_the_c_library(released, header):
    # A library may be built again with today's header, or be a binary built with the old one.
    include = ["CFLAGS=-O2 -I../include"] if header == "released" else []
    status, output = released.command("make", "-C", "examples/c", *include)
    assert status == 0, output
    run = "run", "--backend", "examples/c/libkernels.so", "--dtype", "float16"
    status, output = released.opcert(*run, *SMOKE, "--require-all")
    assert status == 0, output
    assert statuses(released) == {
        (op, "passed") for op in ("Addr", "Exp", "Expand", "Round", "Transpose")
    }


@pytest.mark.parametrize(
    ("module", "names"),
    [
        ("backends", "Backend Call Unsupported"),
        ("specs", "Call Entry InputError load_entries"),
        ("strategies", "calls"),
        ("conformance", "check replay_example"),
        ("conformance.cli", "main"),
        ("conformance.plugin", "pytest_addoption pytest_configure"),
        ("reference", "Attr Data Draw Form Index Real Scalar Shapes Tolerance Values"),
        ("reference", "broadcast either elementwise operator where"),
    ],
)
def test_public_names_can_be_imported(module, names):
    imported = importlib.import_module(f"opcert.{module}")
    assert all(hasattr(imported, name) and name in dir(imported) for name in names.split())


@pytest.mark.parametrize(
    "name", ["Numpy", "Torch", "Numba", "Inductor", "Triton", "Jax", "OnnxRuntime"]
)
def test_each_built_in_backend_keeps_its_module_path(name):
    pytest.importorskip({"Inductor": "torch", "Triton": "torch"}.get(name, name.lower()))
    cls = getattr(importlib.import_module(f"opcert.backends.{name.lower()}"), f"{name}Backend")
    assert issubclass(cls, Backend) and cls.name == name.lower()


def test_a_built_in_backend_named_by_its_module_path_keeps_its_waivers(project):
    target = "opcert.backends.torch:TorchBackend"
    status, output = project.smoke(target, op="Addr", dtype="bfloat16")
    (result,) = project.report()["results"]
    assert status == 0 and result["waived"][0]["waiver"] == "opcert:torch/bundled.toml[0]", output


def test_a_test_keeps_its_id_in_pytest(project):
    id = "numpy-Round-float32-Round_FP32_ND"
    command = sys.executable, "-P", "-m", "pytest", "--pyargs", f"opcert.conformance.suite::{id}"
    status, output = project.command(*command, "--opcert-backend=numpy", "--opcert-level=smoke")
    assert status == 0 and [result["id"] for result in project.report()["results"]] == [id], output
