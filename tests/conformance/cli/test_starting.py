"""What a run does early, or not at all, so that it starts quickly."""

import gc
import os
import subprocess
import sys
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from harness import processes_in
from hypothesis.internal.conjecture import providers
from libraries import case_of

from opcert.backends.builtin import BUILTINS
from opcert.backends.outcome import BackendError
from opcert.backends.session.base import BackendSpec
from opcert.conformance.planning.ahead import (
    new_session,
    sharing_imports,
    started_ahead,
    take_session,
    templates,
)
from opcert.specs.imports import long_lived
from opcert.strategies.hypothesis_internals import without_local_constants

ONES = np.ones(2, np.float32)
COUNTED = """
    with open("imports", "a") as file:
        print(os.getpid(), file=file)
    def run(self, call):
        return right(call)
"""


def test_a_backend_is_imported_once_to_name_it_and_to_test_it(project):
    assert project.smoke(project.backend(COUNTED))[0] == 0
    assert len((project.folder / "imports").read_text().split()) == 1
    assert not processes_in(project.folder)


def test_a_backend_is_not_imported_if_a_file_of_the_user_is_wrong(project):
    backends = project.backend(COUNTED), "--backend", "numpy"
    assert project.smoke(*backends, *project.waivers('kind = "crsh"'))[0] == 2
    assert not (project.folder / "imports").exists() and not processes_in(project.folder)


@pytest.mark.sampled
@pytest.mark.parametrize("workers", ["0", "1"])
def test_a_backend_sees_the_environment_that_a_conftest_sets(project, workers):
    project.write(
        "conftest.py",
        """
        import os
        def pytest_collection_finish():
            os.environ["VISIBLE_DEVICES"] = "3"
        """,
    )
    backend = project.backend("""
        def describe(self):
            return {"visible": os.environ.get("VISIBLE_DEVICES")}
        def run(self, call):
            return right(call)
    """)
    suite = sys.executable, "-m", "pytest", "-p", "conftest", "--pyargs", "opcert.conformance"
    options = f"--opcert-backend={backend}", "--opcert-level=smoke", "--opcert-op=Round"
    status, output = project.command(*suite, *options, "--opcert-dtype=int32", "-n", workers)
    assert status == 0, output
    assert project.report()["backends"][0]["description"]["visible"] == "3"


def test_a_session_that_was_started_ahead_is_handed_over_once(tmp_path):
    spec = BackendSpec("numpy", "numpy", folder=tmp_path)
    with started_ahead(["numpy"], tmp_path):
        session = take_session(spec)
        assert take_session(spec) is None
    with closing(session):
        assert session.spec is spec and session.identify() == ("numpy", True)
        session.restart()


def has_a_supervisor_of_its_own(session):
    """Also checks that the session works, and does so again after a restart."""
    with closing(session):
        for _ in range(2):
            session.restart()
            assert session.run(case_of("Round", [ONES], [ONES], decimals=0)).kind == "returned"
        return session._child._supervisor is not None


def test_sessions_share_a_template_while_it_lasts_and_the_environment_is_the_same(monkeypatch):
    monkeypatch.setitem(BUILTINS, "numpy", replace(BUILTINS["numpy"], can_fork=True))
    spec = BackendSpec("numpy")
    with sharing_imports(["numpy"]):
        first, second = new_session(spec), new_session(spec)
        assert not has_a_supervisor_of_its_own(first) and not has_a_supervisor_of_its_own(second)
        with monkeypatch.context() as changed:
            changed.setenv("VISIBLE_DEVICES", "3")
            assert has_a_supervisor_of_its_own(new_session(spec))
        ended = templates["numpy"]
    monkeypatch.setitem(templates, "numpy", ended)
    assert has_a_supervisor_of_its_own(new_session(spec))


@pytest.mark.parametrize("shared", [[], ["torch"]], ids=["alone", "template"])
@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("raise OSError('no libcudnn')", "OSError: no libcudnn"),
        ("import os; os.abort()", "killed by SIGABRT"),
        ("import time; time.sleep(600)", "no answer after 3 s"),
    ],
    ids=["raises", "crashes", "hangs"],
)
def test_a_framework_that_cannot_be_imported_says_why(tmp_path, monkeypatch, shared, code, message):
    (tmp_path / "torch.py").write_text(code)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    spec = BackendSpec("torch", compile_timeout=3 if "sleep" in code else 600)
    with (
        sharing_imports(shared),
        closing(new_session(spec)) as session,
        pytest.raises(BackendError, match=f"cannot be imported: .*{message}"),
    ):
        session.open()


def test_a_vendors_destructor_that_crashes_at_exit_is_found_even_in_a_cycle(project):
    backend = project.backend("""
        def __init__(self):
            self.itself = self
        def __del__(self, abort=os.abort):
            abort()
        def run(self, call):
            return right(call)
    """)
    status, output = project.smoke(backend)
    assert status == 1 and "as the backend was closed" in output and "SIGABRT" in output


def test_a_kernels_destructor_that_crashes_at_exit_is_found_even_in_a_cycle(project):
    project.write("model.py", "def double(x): return 2 * x")
    project.write(
        "kernel.py",
        """
        import os
        class Cache:
            def __del__(self, abort=os.abort):
                abort()
        cache = Cache()
        cache.itself = cache
        def double(x):
            return x + x
        """,
    )
    pair = "kernel.py:double", "--reference", "model.py:double", "--inputs", "n"
    status, output = project.opcert("check", *pair, "--level", "smoke")
    assert status == 1 and "as the backend was closed" in output


def test_a_commands_workers_are_forked_from_it(project):
    backend = project.backend("""
        def run(self, call):
            with open(f"/proc/{os.getppid()}/stat") as supervisor:
                worker = supervisor.read().rpartition(")")[2].split()[1]
            with open(f"/proc/{worker}/cmdline") as command, open("worker", "w") as file:
                file.write(command.read())
            return right(call)
    """)
    assert project.smoke(backend, "-n", "2", env=dict(os.environ))[0] == 0
    assert "--backend" in (project.folder / "worker").read_text()


def test_workers_that_run_a_file_of_the_users_end_with_its_exit_handlers(project):
    project.write(
        "mine.py",
        """
        import atexit, os, sys
        from opcert.reference import operator
        if "execnet" in sys.modules and "opcert.conformance.cli" not in sys.modules:
            atexit.register(os.mkdir, f"ended {os.getpid()}")
        @operator("Mine")
        def mine(x):
            return -x
        """,
    )
    assert project.smoke("numpy", "-n", "2", "--operators", "mine.py")[0] == 0
    assert len(list(project.folder.glob("ended *"))) == 2


def test_a_plugin_of_pytorch_that_crashes_at_exit_is_found(project):
    project.write("plug.py", "import atexit, os; atexit.register(os.abort)")
    env = {**os.environ, "PYTHONPATH": str(project.folder)}
    status, output = project.smoke("torch", "--option", "plugin=plug", env=env)
    assert status == 1 and "as the backend was closed" in output


def test_a_forked_worker_that_dies_fails_the_run_and_is_replaced(project):
    backend = project.backend("""
        def run(self, call):
            if call.inputs[0].dtype.itemsize == 4:
                with open(f"/proc/{os.getppid()}/stat") as supervisor:
                    os.kill(int(supervisor.read().rpartition(")")[2].split()[1]), 9)
            return right(call)
    """)
    arguments = "--backend", backend, "--op", "Exp", "--level", "smoke", "-n", "2"
    assert project.opcert("run", *arguments)[0] == 1
    statuses = {result["dtype"]: result["status"] for result in project.report()["results"]}
    assert statuses == {"bfloat16": "passed", "float16": "passed", "float32": "not_run"}


def test_workers_that_were_forked_for_a_refused_run_end_with_it(project):
    status, output = project.smoke("numpy", "-n", "2", *project.waivers('kind = "crsh"'))
    assert status == 2 and "Traceback" not in output and not processes_in(project.folder)


def test_the_collector_is_left_as_it_was_even_if_an_import_fails():
    with pytest.raises(ImportError), long_lived():
        assert not gc.isenabled()
        raise ImportError
    assert gc.isenabled()


def test_hypothesis_looks_for_constants_again_after_a_test():
    """This also fails if Hypothesis renames the function, which would make every run slower."""
    search = providers._get_local_constants
    with without_local_constants():
        assert providers._get_local_constants is not search
    assert providers._get_local_constants is search


def test_no_import_of_a_run_makes_it_drop_the_processes_that_it_started_ahead():
    code = """if True:
        import os
        from opcert.conformance.planning import ahead
        os.environ.clear()
        before = ahead._inherited()
        import opcert.conformance.engine.worker, opcert.conformance.recording.recorder
        assert ahead._inherited() == before, os.environ
    """
    subprocess.run([sys.executable, "-c", code], check=True)
