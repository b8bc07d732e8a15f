"""The reference gets one thread, and nothing of that reaches a backend."""

import subprocess
import sys

SCRIPT = """
import os, numpy
before = dict(os.environ)
from opcert.conformance.engine import threads, worker
restore = threads.limit_blas_threads()
assert dict(os.environ) == before
from threadpoolctl import threadpool_info
assert {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"} == {1}
"""


def test_limiting_the_threads_leaves_the_environment_as_it_was(monkeypatch):
    monkeypatch.delenv("KMP_DUPLICATE_LIB_OK", raising=False)
    subprocess.run([sys.executable, "-c", SCRIPT], check=True)
