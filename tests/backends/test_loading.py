"""From the name of an entry point or of a file to the code that the user meant."""

import os
import py_compile
import random
import sys

import numpy as np
import pytest
from libraries import loaded

from opcert.backends.session.loading import imported

BACKEND = """
from opcert.backends import Backend

class Npu(Backend):
    name = __name__

    def run(self, call):
        return ()
"""


def test_of_two_installed_versions_the_first_on_the_path_is_loaded(project, monkeypatch):
    for version in (1, 2):
        site, module = f"site{version}", f"acme_{version}"
        project.write(f"{site}/{module}.py", BACKEND)
        info = f"{site}/acme-{version}.dist-info"
        project.write(f"{info}/METADATA", f"Name: acme\nVersion: {version}\n")
        project.write(f"{info}/entry_points.txt", f"[opcert.backends]\nacme = {module}:Npu")
        monkeypatch.syspath_prepend(project.folder / site)
    assert loaded("acme").identify()[0] == "acme_2"


@pytest.fixture
def load(project, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    before = set(sys.modules)
    yield lambda source: imported(source, project.folder)
    for name in set(sys.modules) - before:
        if str(project.folder) in str(vars(sys.modules[name]).get("__spec__")):
            del sys.modules[name]


@pytest.mark.parametrize(
    ("sibling", "code"),
    [
        ("tiles.py", "from tiles import WHO\ndef who(): return WHO"),
        ("tiles.py", "def who():\n    import tiles\n    return tiles.WHO"),
        ("tiles.py", "import importlib\ndef who(): return importlib.import_module('tiles').WHO"),
        ("tiles/__init__.py", "import tiles\ndef who(): return tiles.WHO"),
        ("tiles/big.py", "import tiles.big\ndef who(): return tiles.big.WHO"),
        ("tiles.py", "from . import tiles\ndef who(): return tiles.WHO"),
    ],
)
@pytest.mark.parametrize("others", [(), (".", "site")])
def test_each_file_imports_its_own_sibling(project, load, monkeypatch, sibling, code, others):
    for folder in ("first", "second", *others):
        project.write(f"{folder}/{sibling}", f"WHO = {folder!r}")
        project.write(f"{folder}/main.py", code)
    monkeypatch.syspath_prepend(project.folder / "site")
    modules = load("first/main.py"), load("second/main.py")
    assert [module.who() for module in modules * 2] == ["first", "second"] * 2


def test_a_missing_sibling_is_not_taken_from_another_files_folder(project, load):
    project.write("first/tiles.py", "")
    for folder in ("first", "second"):
        project.write(f"{folder}/main.py", "import tiles")
    load("first/main.py")
    with pytest.raises(ModuleNotFoundError, match="tiles"):
        load("second/main.py")


def test_a_sibling_hides_no_framework_and_no_standard_module(project, load):
    for name in ("numpy", "random", "colorsys"):
        project.write(f"own/{name}.py", "raise SystemExit")
    project.write("own/main.py", "import colorsys, numpy, random")
    module = load("own/main.py")
    assert (module.numpy, module.random) == (np, random) and module.colorsys.rgb_to_hsv


def test_a_file_in_a_package_runs_once_with_its_relative_imports(project, load):
    project.write("src/acme_ops/__init__.py", "from .fused import main")
    project.write("src/acme_ops/tiles.py", "SIZE = object()")
    project.write("src/acme_ops/fused/__init__.py", "")
    project.write("src/acme_ops/fused/main.py", "import acme_ops\nfrom ..tiles import SIZE")
    module = load("src/acme_ops/fused/main.py")
    assert module.acme_ops.main is module is load("src/../src/acme_ops/fused/main.py")
    assert module.SIZE is module.acme_ops.tiles.SIZE


@pytest.mark.parametrize("source", ["rewritten.py", "rewritten", "importer.py"])
def test_a_file_rewritten_at_the_same_time_and_size_is_read_again(project, load, source):
    project.write("importer.py", "from rewritten import VERSION")
    for version in (1, 2):
        os.utime(path := project.write("rewritten.py", f"VERSION = {version}"), (0, 0))
        if version == 1:
            py_compile.compile(path)
        assert version == load(source).VERSION


def test_a_files_own_objects_can_be_pickled(project, load):
    code = "import pickle\nclass Tile: pass\ntile = pickle.loads(pickle.dumps(Tile()))"
    project.write("own/pickled.py", code)
    assert isinstance((module := load("own/pickled.py")).tile, module.Tile)
