"""Each Triton whose interpreter opcert accepts is tested, and not only the pinned one."""

import os
import subprocess
import sys
from importlib.metadata import version

import pytest
from harness import ROOT

from opcert.backends.triton.internals import TESTED_VERSIONS

pytest.importorskip("triton")

OTHERS = [one for one in TESTED_VERSIONS if not version("triton").startswith(f"{one}.")]
PARTS = "accesses", "autotuning", "emulation", "interpreter", "syntax"
TESTS = [
    *(f"tests/backends/test_triton_{part}.py" for part in PARTS),
    "tests/conformance/pairs/test_offsets.py::test_a_wrap_in_the_last_step_of_a_loop_fails",
    "tests/conformance/pairs/test_stand_in.py::test_requests_for_a_gpu_and_questions_are_answered",
]


@pytest.mark.slow
@pytest.mark.parametrize("other", OTHERS)
def test_the_tests_of_triton_pass(other):
    folder = next(ROOT.glob(f".other-tritons/{other}.*"), None)
    if not folder:
        end = pytest.fail if os.environ.get("OPCERT_TESTS_NEED_TOOLS") else pytest.skip
        end("needs `make other-tritons`")
    words = "-q", "-pno:cacheprovider", "-pno:xdist", "-k", "not test_a_check_finds", *TESTS
    code = (
        f"import sys, pytest, triton; assert triton.__version__.startswith('{other}.'); "
        f"sys.exit(pytest.main({list(words)}))"
    )
    env = os.environ | {"PYTHONPATH": str(folder)}
    ended = subprocess.run([sys.executable, "-c", code], cwd=ROOT, env=env, capture_output=True)
    assert ended.returncode == 0, ended.stdout.decode() + ended.stderr.decode()
