"""The reference gets one thread, and nothing of that reaches a backend."""

import os
import subprocess
import sys

from opcert.conformance.engine import threads

SCRIPT = """
import os, numpy
before = dict(os.environ)
from opcert.conformance.engine import threads, worker
with threads.one_blas_thread():
    assert dict(os.environ) == before
    from threadpoolctl import threadpool_info
    assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
"""


def test_limiting_the_threads_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)


def test_the_scheduling_policy_is_put_back():
    with threads.not_preempting():
        assert os.sched_getscheduler(0) == os.SCHED_BATCH
    assert os.sched_getscheduler(0) == os.SCHED_OTHER
