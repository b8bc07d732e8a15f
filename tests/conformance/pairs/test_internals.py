"""PyTorch's private names are used only in the modules that check for them at the start."""

import ast
import importlib.util
import re
import subprocess
import sys
from fnmatch import fnmatch

import pytest
import torch
from harness import ROOT

from opcert.backends.outcome import BackendError
from opcert.backends.torch import internals

PACKAGES = "backends", "conformance", "reference", "reports", "specs", "strategies"
EXEMPT = (
    "backends/*/internals.py",
    "backends/torch/operators/*",  # they are what that backend tests, whatever their names
    "backends/triton/references.py",  # it must work with no PyTorch, and so cannot import internals
)
#: A path from `torch` with a private part, other than an ATen operator; or a private attribute.
PRIVATE = re.compile(r"torch(?!\.ops\.)(\.\w+)*\._(?!_)[\w.]*|(.*\.)?(_schema|_orig_mod)")


def names_in(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute):
            yield ast.unparse(node)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            yield node.value


def private_names_in(source):
    return sorted({name for name in names_in(source) if PRIVATE.fullmatch(name)})


@pytest.mark.parametrize(
    ("source", "is_private"),
    [
        ("import torch._dynamo", True),
        ("from torch.utils._pytree import tree_leaves", True),
        ("from torch.utils import _pytree", True),
        ("torch._C._len_torch_function_stack()", True),
        ("import_module('torch._dynamo')", True),
        ("overload._schema.name", True),
        ("torch.__version__, torch.ops.aten._to_copy, self._torch", False),
    ],
)
def test_the_search_knows_a_private_name(source, is_private):
    assert bool(private_names_in(source)) == is_private


def test_no_other_module_uses_a_private_name():
    found = {}
    for package in PACKAGES:
        for path in (ROOT / package).rglob("*.py"):
            name = path.relative_to(ROOT).as_posix()
            is_exempt = any(fnmatch(name, pattern) for pattern in EXEMPT)
            if not is_exempt and (private := private_names_in(path.read_text())):
                found[name] = private
    assert found == {}


def test_a_pytorch_that_lacks_one_is_named_at_the_start(monkeypatch):
    monkeypatch.delattr(torch._C, "_current_graph_task_id")
    spec = importlib.util.spec_from_file_location("another_copy", internals.__file__)
    with pytest.raises(BackendError, match=r"PyTorch 2.* lacks .*_current_graph_task_id"):
        spec.loader.exec_module(importlib.util.module_from_spec(spec))


@pytest.mark.skipif(torch.__version__ < "2.10", reason="its operators import the compiler")
def test_a_check_does_not_import_the_compiler(project):
    code = (
        "import sys, torch; from opcert.conformance import check_kernel; "
        "check_kernel(torch.neg, torch.neg, 'n; n=2', level='smoke'); "
        "sys.exit('torch._dynamo' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=project.folder).returncode == 0
