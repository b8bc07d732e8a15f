"""`opcert show` and `opcert export`, and the tests that it writes."""

import json
import runpy
import sys
from dataclasses import replace

import numpy as np
import pytest
from inprocess import entry_for
from sample_reports import failure
from typer.testing import CliRunner

from opcert.conformance import replay_example
from opcert.conformance.cli import app
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.definition import OperatorCase
from opcert.reference.evaluation import expect
from opcert.reference.registry import declared_for
from opcert.reports.examples.file import Example, ReplaySettings, encode
from opcert.specs.call import Call, Layout, Output
from opcert.specs.dtypes import DTYPES, bits
from opcert.specs.errors import InputError

X = np.array([[0, 1, -2], [3, np.nan, 100]], np.float32)
ATTRS = {"base": -1.0, "scale": 1.0, "shift": 0.0}


def exp_case(x=X, layout=None):
    call = Call(entry_for("Exp", "float32"), (x,), ATTRS, (Output(x.shape, x.dtype),))
    return OperatorCase(call, (layout,), (1,), declared_for(call.entry))


def stored(project, case=None, setting=None, **more):
    case = case or exp_case()
    right = expect(case)[0].values
    setting = ReplaySettings("vendor", "vendor.py:Vendor", **setting or {})
    fault = failure(mismatch=replace(failure().mismatch, index=(1,) * right.ndim))
    example = Example(case, (np.zeros_like(right),), (right,), fault, setting, **more)
    (project.folder / "fault.npz").write_bytes(encode(example))
    return project.folder / "fault.npz"


def opcert(*words):
    done = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return done.output


def test_exported_file_needs_only_the_backend(project):
    project.backend("""
        def run(self, call):
            return right(call) * 2 if broken() else right(call)
    """)
    example = stored(project)
    opcert("export", example, "--backend=vendor.py:Vendor", "--out", project.folder / "tests")
    example.unlink()
    status, output = project.command(sys.executable, "-m", "pytest", "tests/test_fault.py")
    assert status == 1 and "FAILS on vendor" in output and "1 failed" in output
    project.fix()
    runpy.run_path(str(project.folder / "tests/test_fault.py"))["test_exp_value"]()


@pytest.mark.parametrize(
    ("fault", "example", "told"),
    [
        ("os.abort()", {}, "crash"),
        ("time.sleep(600)", {"setting": {"timeout": 1}}, "timeout"),
        ("assert len(self.seen) != 37", {"repeats": 200}, "exception"),
        ("assert self.seen != [2, 6]", {"earlier": (exp_case(X[:, 0].copy()),)}, "exception"),
        (
            "assert self.opened != ('npu:1', {'fast': 'yes'})",
            {"setting": {"device": "npu:1", "options": {"fast": "yes"}}},
            "exception",
        ),
        ("raise Unsupported('not today')", {}, "NOT RUN on vendor: not today"),
    ],
    ids=["crash", "hang", "intermittent", "earlier call", "options", "declined"],
)
def test_exported_test_fails_while_the_fault_stands(project, fault, example, told):
    project.backend(f"""
        def open(self, device, options):
            self.opened, self.seen = (device, dict(options)), []

        def run(self, call):
            self.seen.append(call.inputs[0].size)
            {fault}
            return np.exp(call.inputs[0])
    """)
    given = "--backend=vendor.py:Vendor", "--out", project.folder / "test_it.py"
    if "device" in example.get("setting", {}):
        given += "--device=npu:1", "--option=fast=yes"
    opcert("export", stored(project, **example), *given)
    with pytest.raises(AssertionError, match=told):
        runpy.run_path(str(project.folder / "test_it.py"))["test_exp_value"]()


def test_another_backend_and_no_overwriting(project):
    file, example = project.write("test_it.py", "# mine"), stored(project)
    with pytest.raises(InputError, match="--force"):
        opcert("export", example, "--out", file, "--backend", "numpy")
    assert file.read_text() == "# mine"
    opcert("export", example, "--out", file, "--force", "--backend", "numpy", "--timeout", "30")
    assert "backend='numpy',\n        timeout=30.0," in file.read_text()
    replay_example(example, "numpy", timeout=30)


def tensor(folder, description, file=None):
    data = np.fromfile(folder / (file or description["file"]), DTYPES[description["dtype"]])
    return data.reshape(description["shape"])


def harness_accepts(folder, expected, got):
    """The rule of docs/reference/formats.md, as a C++ harness would write it."""
    right = tensor(folder, expected)
    good = (bits(got) == bits(right)) | (np.isnan(got) & np.isnan(right))
    for interval in expected["intervals"]:
        low, high = (tensor(folder, expected, interval[end]) for end in ("low", "high"))
        good |= ((low <= got) & (got <= high)) | (np.isnan(low) & np.isnan(got))
    if expected["open"]:
        good |= np.fromfile(folder / expected["open"], bool).reshape(got.shape)
    return good


@pytest.mark.parametrize("profile", ["standard", "torch"])
def test_raw_bounds_judge_as_opcert_does(project, profile):
    case, folder = exp_case(), project.folder / "raw"
    opcert("export", stored(project), "--format=raw", "--out", folder, "--profile", profile)
    (expected,) = json.loads((folder / "example.json").read_text())["expected"]
    (right,), verdicts = expect(case, Accuracy(Profile(profile))), set()
    for steps in range(-150, 150):
        got = (right.values.view(np.int32) + steps).view(np.float32)
        with np.errstate(invalid="ignore"):
            wrong = np.flatnonzero(~harness_accepts(folder, expected, got)).tolist()
        assert wrong == right.compare(got, [got]).wrong.tolist()
        verdicts.add(1 in wrong)
    assert verdicts == {True, False}


def test_raw_calls_keep_their_layout_and_order(project):
    folder, earlier = project.folder / "raw", exp_case(X[0])
    example = stored(project, exp_case(X, Layout((1, 4), 3)), earlier=(earlier,), repeats=200)
    opcert("export", example, "--format", "raw", "--out", folder)
    description = json.loads((folder / "example.json").read_text())
    assert (description["format_version"], description["repeats"]) == (1, 200)
    assert (description["call"]["op"], description["call"]["attrs"]) == ("Exp", ATTRS)
    (x,), (first,) = description["call"]["inputs"], description["earlier_calls"][0]["inputs"]
    assert tensor(folder, x).tobytes() == X.tobytes()
    assert tensor(folder, first).tobytes() == X[0].tobytes() and first["view"] is None
    buffer, view = np.fromfile(folder / x["view"]["file"], np.float32), x["view"]
    gathered = [buffer[view["offset"] + np.dot(i, view["strides"])] for i in np.ndindex(X.shape)]
    assert np.array(gathered).tobytes() == X.tobytes()
    assert not tensor(folder, description["got"][0]).any()


def test_show(project):
    lines = opcert("show", stored(project)).splitlines()
    assert lines[1] == "found on vendor (vendor.py:Vendor); judged by the standard profile"
    row = next(line for line in lines if line.startswith("[0, 1]"))
    assert row.split()[2:] == [
        "1.0",
        "(0x3f800000)",
        "0.0",
        "(0x00000000)",
        "2.7182817",
        "(0x402df854)",
    ]
    assert [line[:6] for line in lines if line.endswith("<- first wrong")] == ["[1, 1]"]
    assert lines[-1] == f"opcert replay {project.folder}/fault.npz --backend npu.py:Npu"
    long = stored(project, exp_case(np.zeros(100, np.float32)))
    assert "60 more elements" in opcert("show", long)
    assert "\n[99] " in opcert("show", long, "--all")
