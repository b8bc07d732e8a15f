"""The optional backends, on a few entries each. `opcert run --backend NAME` runs them all."""

import json
import os
import sys

import numpy as np
import pytest
from inprocess import entry_for, result_on
from libraries import loaded

from opcert.backends.outcome import BackendError, OutcomeKind
from opcert.backends.session.base import Request
from opcert.backends.session.calling import run_case
from opcert.reference.registry import operators
from opcert.reports.records import FailureKind
from opcert.specs.call import Call, Case, Output
from opcert.specs.dtypes import DTYPES


def opened(name, device=None):
    pytest.importorskip("torch" if name == "inductor" else name)
    session = loaded(name)
    return session.backend, session.ask(Request.OPEN, device, {})


def case_of(op, x, *others, shape=None, **attrs):
    dtype = next(name for name, dtype in DTYPES.items() if dtype == x.dtype)
    call = Call(entry_for(op, dtype), (x, *others), attrs, (Output(shape or x.shape, x.dtype),))
    return Case.of(call)


@pytest.fixture(autouse=True)
def triton_in_the_interpreter(monkeypatch):
    monkeypatch.setenv("TRITON_INTERPRET", "1")


@pytest.mark.sampled(every=6)
@pytest.mark.parametrize(
    ("backend", "op", "dtype"),
    [
        ("triton", "Exp", "float16"),
        ("triton", "Round", "bfloat16"),
        ("triton", "Round", "int32"),
        ("triton", "Addr", "bool"),
        ("triton", "Expand", "int64"),
        ("triton", "Transpose", "complex64"),
        ("jax", "Exp", "bfloat16"),
        ("jax", "Addr", "float32"),
        ("jax", "Expand", "int64"),
        ("jax", "Transpose", "double"),
        ("onnxruntime", "Exp", "float16"),
        ("onnxruntime", "Round", "float32"),
        ("onnxruntime", "Addr", "bfloat16"),
        ("onnxruntime", "Expand", "bool"),
        ("onnxruntime", "Transpose", "float8_e5m2"),
        ("onnxruntime", "Split", "float32"),
    ],
)
def test_entry_passes(backend, op, dtype):
    pytest.importorskip(backend)
    result = result_on(backend, entry_for(op, dtype), shape_pool="4")
    assert not result.failures
    assert result.cases > 50


@pytest.mark.slow
@pytest.mark.parametrize(
    ("backend", "op", "dtype"),
    [("jax", "Round", "bfloat16"), ("onnxruntime", "ReduceMax", "float32")],
)
def test_known_fault_is_found_unaided_and_its_waiver_covers_it(project, backend, op, dtype):
    pytest.importorskip(backend)
    result = result_on(backend, entry_for(op, dtype), shape_pool="2")
    (failure,) = (f for f in result.failures if f.kind is FailureKind.VALUE)
    assert failure.input_elements <= 4

    options = "--catalogue", "--option", "shape_pool=2"
    status, output = project.smoke(backend, *options, op=op, dtype=dtype)
    assert status == 0, output
    result = project.result()
    # Two shapes are too few for a backend that has a pool.
    assert result["waived"] and result["status"] == ("partial" if backend == "jax" else "waived")


@pytest.mark.parametrize("name", ["jax", "onnxruntime"])
def test_tables_name_only_operators_that_exist(name):
    pytest.importorskip(name)
    assert set(pytest.importorskip(f"opcert.backends.{name}.operators").OPERATORS) <= set(
        operators()
    )


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "double"])
def test_jax_declares_flushing_just_where_it_flushes(dtype):
    backend, declared = opened("jax", "cpu")
    least = np.ones(4, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])
    call = Call(entry_for("Mul", "float32"), (least, np.full_like(least, 2)), {}, ())
    assert (not backend.run(call)[0].any()) == (dtype in declared.flushes_subnormals)


@pytest.mark.parametrize(
    ("name", "device", "words"),
    [
        ("jax", "cpu:9", "there is no cpu:9"),
        ("onnxruntime", "abacus", "no abacus provider"),
        ("triton", "meta", "must be cpu, cuda"),
    ],
)
def test_missing_device_is_one_clear_error(name, device, words):
    with pytest.raises(BackendError, match=words):
        opened(name, device)


def test_onnxruntime_declines_a_dtype_that_it_has_no_kernel_for():
    backend, _ = opened("onnxruntime")
    outcome = run_case(backend, case_of("Round", np.ones(3, DTYPES["bfloat16"]), decimals=0))
    assert outcome.kind is OutcomeKind.DECLINED
    assert "no Round" in outcome.message


def test_triton_says_that_it_is_interpreted():
    assert opened("triton", "cpu")[1].description["mode"] == "interpreter"


@pytest.mark.slow
def test_triton_kernels_compile_for_a_gpu_without_flushing(project):
    pytest.importorskip("triton")
    script = """
        import triton
        from triton.backends.compiler import GPUTarget
        from triton.compiler import ASTSource
        from opcert.backends.triton import kernels

        for kernel, types, constants in [
            (kernels.exp, "*fp16 i32 *fp16 fp32 fp32 fp32", [False]),
            (kernels.round_floats, "*i16 i32 *i16 fp32", [True, True]),
            (kernels.round_floats, "*fp32 i32 *fp32 fp32", [False, False]),
            (kernels.round_integers, "*i32 i32 *i32 i64", []),
            (kernels.addr, "*i16 i32 i32 *i16 i32 i32 *i16 i32 *i16 i32 *i16 *i16", [False, True]),
            (kernels.addr, "*i8 i32 i32 *i8 i32 i32 *i8 i32 *i8 i32 *i8 *i8", [True, False]),
            (kernels.gather, "*i64 i64 *i64 *i64", [2]),
        ]:
            names, types, constants = kernel.arg_names, types.split(), [*constants, 128]
            signature = dict(zip(names, types + ["constexpr"] * len(constants), strict=True))
            source = ASTSource(kernel, signature, dict(zip(names[len(types) :], constants)))
            ptx = triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["ptx"]
            assert "st.global" in ptx and ".ftz" not in ptx, kernel
    """
    env = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(project.folder / "cache")}
    status, output = project.command(sys.executable, project.write("compile.py", script), env=env)
    assert status == 0, output


class TestInductor:
    def test_compiles_in_prepare_and_other_sizes_reuse_the_graph(self):
        backend, _ = opened("inductor")
        from torch._inductor import metrics

        x = np.float32([[0.5, 1.5, 2.5], [3.5, -0.75, 9]])
        before = metrics.generated_kernel_count
        backend.prepare(case_of("Round", x, decimals=0).call)
        assert metrics.generated_kernel_count == before + 1
        for values in (x, np.tile(x, (3, 2))):
            outcome = run_case(backend, case_of("Round", values, decimals=0))
            assert np.array_equal(outcome.outputs[0], np.rint(values))
        assert metrics.generated_kernel_count == before + 1

    @pytest.mark.filterwarnings("ignore:Torchinductor does not support")
    def test_declines_what_it_leaves_to_eager_mode(self):
        case = case_of("Transpose", np.ones((2, 3), np.complex64), np.array([1, 0]), shape=(3, 2))
        outcome = run_case(opened("inductor")[0], case)
        assert outcome.kind is OutcomeKind.DECLINED
        assert "generates no kernel" in outcome.message

    def test_does_not_pass_eager_results_when_compiling_is_switched_off(self):
        backend, _ = opened("inductor")
        import torch

        with torch.compiler.set_stance("force_eager"):
            outcome = run_case(backend, case_of("Round", np.ones(3, np.float32), decimals=0))
        assert outcome.kind is not OutcomeKind.RETURNED

    def test_declines_what_the_torch_table_declines(self):
        outcome = run_case(opened("inductor")[0], case_of("Round", np.int32([15]), decimals=-1))
        assert outcome.kind is OutcomeKind.DECLINED
        assert "no integer round" in outcome.message


class TestListing:
    def test_lists_entry_points_and_imports_nothing(self, project):
        project.write("site/acme-1.2.dist-info/METADATA", "Name: acme\nVersion: 1.2\n")
        points = "[opcert.backends]\nacme-npu = acme:Npu\ntorch = acme:Torch\n"
        project.write("site/acme-1.2.dist-info/entry_points.txt", points)
        for module in ("acme", "torch", "numba", "triton", "jax", "onnx", "onnxruntime"):
            project.write(f"site/{module}.py", "raise SystemExit('imported')")
        path = os.pathsep.join([str(project.folder / "site"), *sys.path])
        status, output = project.opcert("backends", "--json", env=os.environ | {"PYTHONPATH": path})
        assert status == 0, output
        rows = {row["name"]: row for row in json.loads(output)}
        assert rows["jax"]["installed"]
        assert rows["acme-npu"]["package"] == "acme 1.2"
        assert "--backend acme:Torch" in rows["torch"]["advice"]

    def test_says_how_to_get_what_is_missing(self, monkeypatch, capsys):
        from opcert.conformance.cli.listings import backends

        monkeypatch.setitem(sys.modules, "jax", None)
        backends()
        lines = [line for line in capsys.readouterr().out.splitlines() if line.startswith("jax")]
        assert "not installed" in lines[0]
        assert 'pip install ".[jax]"' in lines[1]
