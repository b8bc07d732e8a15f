"""Time that a call spends in a compiler counts against --compile-timeout."""

import pytest

#: Only the path of its file makes it a compiler.
COMPILER = """
import time
from pathlib import Path


def build(seconds):
    if not Path("built").exists():
        Path("lock").touch(exist_ok=False)
        try:
            time.sleep(seconds)
        finally:
            Path("lock").unlink()
        Path("built").touch()
"""


@pytest.fixture
def smoke(project):
    def run(seconds, *limits):
        project.write("cupy/cuda/compiler.py", COMPILER)
        backend = project.backend(f"""
            def run(self, call):
                import runpy

                if call.inputs[0].shape == (1,):
                    runpy.run_path(str(Path("cupy/cuda/compiler.py").resolve()))["build"]({seconds})
                return right(call)
        """)
        return project.smoke(backend, "--timeout", "0.3", *limits, op="Round", dtype="int32")

    return run


def test_a_call_may_compile_for_longer_than_it_may_run(smoke, project):
    status, output = smoke(1.5)
    assert status == 0 and (project.folder / "built").exists(), output


def test_a_build_that_is_stopped_leaves_no_lock(smoke, project):
    status, output = smoke(600, "--compile-timeout", "0.6", "--time-budget", "3")
    assert status == 1 and set(project.failures()) == {"timeout"}, output
    assert "still compiling" in project.failures()["timeout"]["message"]
    assert not (project.folder / "lock").exists()
