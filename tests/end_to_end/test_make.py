"""What `make` asks pip for, in an environment that may hold a user's own PyTorch."""

import json
import os
import shutil
import subprocess
import sys
import venv

import pytest
from harness import ROOT

#: It stands in for pip, and records its last request.
PIP = """
import json, pathlib, sys
lines = pathlib.Path(sys.argv[sys.argv.index("--constraint") + 1]).read_text().split()
request = {"pins": dict(line.split("==") for line in lines), "project": sys.argv[-1]}
pathlib.Path(sys.prefix, "request.json").write_text(json.dumps(request))
"""


def pinned(name):
    return (ROOT / "constraints.txt").read_text().split(f"\n{name}==")[1].split()[0]


def make(*words, folder=ROOT):
    env = {"PATH": os.environ["PATH"]}  # without the flags of a make that is running these tests
    return subprocess.run(["make", *words], cwd=folder, env=env, capture_output=True, text=True)


def request_of_make(folder, installed, made_by_make=False, modules=()):
    venv.create(folder, symlinks=True)
    site = next(folder.glob("lib/*/site-packages"))
    (site / "pip.py").write_text(PIP)
    for name in modules:
        (site / f"{name}.py").touch()
    for name, version in installed.items():
        (record := site / f"{name}-{version}.dist-info").mkdir()
        (record / "METADATA").write_text(f"Name: {name}\nVersion: {version}\n")
    if made_by_make:
        (folder / ".made-by-make").touch()
    done = make(f"VENV={folder}", f"{folder}/.installed-dev")
    assert done.returncode == 0, done.stderr
    request = json.loads((folder / "request.json").read_text())
    return request["pins"], request["project"]


def test_the_environment_that_make_made_follows_the_pins(tmp_path):
    torch = f"{pinned('torch')}+cpu"
    pins, project = request_of_make(tmp_path, {"torch": torch, "ruff": "0.1"}, made_by_make=True)
    assert (pins["torch"], pins["ruff"], pins["triton"]) == (
        torch,
        *map(pinned, ["ruff", "triton"]),
    )
    assert project.endswith(",triton]")


def test_an_environment_without_torch_gets_the_pinned_one(tmp_path):
    assert request_of_make(tmp_path, {})[0]["torch"] == pinned("torch")


@pytest.mark.parametrize("made_by_make", [False, True])
def test_another_torch_stays_with_what_it_brought(tmp_path, made_by_make):
    installed = {"torch": "2.11.0+cu126", "triton": "3.6.0", "setuptools": "81.0.0"}
    pins, _ = request_of_make(tmp_path, installed, made_by_make, ["triton"])
    assert pins["torch"] == "2.11.0+cu126" and not {"triton", "setuptools"} & pins.keys()
    assert pins["ruff"] == pinned("ruff")


def test_a_user_s_environment_keeps_its_other_packages_too(tmp_path):
    pins, _ = request_of_make(tmp_path, {"torch": pinned("torch"), "numpy": "2.0.0"})
    assert "numpy" not in pins


def test_a_triton_under_another_name_is_not_overwritten(tmp_path):
    installed = {"torch": f"{pinned('torch')}+rocm7.1", "triton_rocm": "3.7.1"}
    _, project = request_of_make(tmp_path, installed, modules=["triton"])
    assert project.endswith("[dev,inductor,jax,onnxruntime]")


@pytest.mark.parametrize(("made_by_make", "used"), [(True, ".venv"), (False, ".venv/pinned")])
def test_a_venv_that_the_user_made_in_the_clone_is_left_alone(tmp_path, made_by_make, used):
    for name in ("Makefile", "pyproject.toml", "constraints.txt"):
        shutil.copy(ROOT / name, tmp_path)
    venv.create(tmp_path / ".venv", symlinks=True)
    if made_by_make:
        (tmp_path / ".venv/.made-by-make").touch()
    commands = make("--dry-run", "conformance", folder=tmp_path).stdout.splitlines()
    assert [line for line in commands if "install.py" in line] == [
        f"{used}/bin/python tools/install.py"
    ]


def test_an_old_python_is_refused_before_it_makes_an_environment(tmp_path):
    old = tmp_path / "old.py"
    old.write_text("import sys; sys.version_info = (3, 10, 12); exec(sys.argv[2])")
    done = make(f"PYTHON={sys.executable} {old}", f"VENV={tmp_path}/venv", "conformance")
    assert done.returncode != 0 and "Python 3.11 or later" in done.stderr
    assert not (tmp_path / "venv").exists()
