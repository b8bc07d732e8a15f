import gc
import os
import shutil
from collections import Counter

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

#: A test that uses one of these, even through another fixture, is in the slow tier.
SLOW_FIXTURES = {"need", "on_the_gpu"}


@pytest.hookimpl(tryfirst=True)  # before pytest selects by -m
def pytest_collection_modifyitems(items):
    seen = Counter()
    for item in items:
        function, _, _ = item.nodeid.partition("[")
        uses_slow_fixture = SLOW_FIXTURES.intersection(getattr(item, "fixturenames", ()))
        if uses_slow_fixture or not is_in_the_sample(item, seen[function]):
            item.add_marker(pytest.mark.slow)
        seen[function] += 1


def is_in_the_sample(item, position):
    """`position` is that of the item's parameters, among those of its function."""
    marker = item.get_closest_marker("sampled")
    if marker is None:
        return True
    every = marker.kwargs.get("every")
    return position % every == 0 if every else position == 0


@pytest.fixture(scope="session")
def need():
    """Gives a function that skips the test unless some tools are installed. In CI it fails it."""

    def need(*tools):
        end = pytest.fail if os.environ.get("OPCERT_TESTS_NEED_TOOLS") else pytest.skip
        for tool in tools:
            if not shutil.which(tool):
                end(f"needs {tool}; .ci/run shows how to install it")

    return need


@pytest.fixture(scope="session", autouse=True)
def little_overhead():
    """Idle BLAS threads spin in each new process, and collections go through all of PyTorch."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def quick_inductor():
    """It would start a pool of processes, and import PyTorch anew to try each instruction set."""
    os.environ.setdefault("TORCHINDUCTOR_COMPILE_THREADS", "1")
    os.environ.setdefault("TORCHINDUCTOR_VEC_ISA_OK", "1")


@pytest.fixture(scope="session", autouse=True)
def one_hypothesis_cache(tmp_path_factory):
    """Without it, each command would parse all of opcert's source again, for its constants."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(tmp_path_factory.mktemp("hypothesis")))
        yield


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """`opcert runner` writes there."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def hidden_gpus():
    """A check would choose one, and only tests/gpu is written for that. Gives the old setting."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        yield visible


@pytest.fixture
def project(tmp_path, request):
    from harness import Project  # here, since a bare `pytest` loads this file too

    return Project(tmp_path / "vendor", getattr(request.module, "IN_PROCESS", False))


@pytest.fixture
def declare():
    """`operator`, for declarations that last only as long as one test."""
    from opcert.reference import declaration, registry  # here, for the same reason

    registry.operators()
    before = len(declaration.DECLARED)
    yield declaration.operator
    del declaration.DECLARED[before:]
    registry._by_name.cache_clear()


@pytest.fixture
def in_own_folder(tmp_path, monkeypatch):
    """`check_kernel` keeps its examples under the current folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def only_required_cases(monkeypatch):
    """For a check in this process, of a kernel that runs in Triton's interpreter."""
    queue = "opcert.conformance.engine.scheduling.budget_queue.BudgetQueue"
    monkeypatch.setattr(f"{queue}._next", lambda self: None)
