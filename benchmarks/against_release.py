"""How long runs take, as ratios to another checkout of opcert in the same run.

    python benchmarks/against_release.py OTHER_BIN OPS_NN OPS_MATH

OTHER_BIN is the folder of that checkout's `opcert` and `pytest`. The other two are folders with the
spec files of hicann/ops-nn and hicann/ops-math. Run it on two idle cores. It takes ten minutes.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from speed import BIN, measure, row


def own_cpu_seconds(*command):
    """Of the command's first process alone, which leaves out the kernel's time."""
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}  # an idle thread would count too
    with tempfile.TemporaryDirectory() as folder:
        process = subprocess.Popen(command, cwd=folder, env=environment, stdout=subprocess.DEVNULL)
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        if process.wait() not in (0, 1):  # PyTorch has faults that an older checkout may not waive
            raise SystemExit(f"{command} exited with {process.returncode}")
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")  # utime and stime


def main(other, ops_nn, ops_math):
    def compare(what, program, *arguments):
        # A vendor's tree has entries on which PyTorch fails.
        runs = [measure(folder / program, *arguments, statuses=(0, 1)) for folder in (BIN, other)]
        row(what, *(run.seconds for run in runs), "s")
        row("  largest process", *(run.peak_mib for run in runs), "MiB")

    on_torch = "opcert", "run", "--backend", "torch", "-n", "2"
    compare("standard on torch", *on_torch)
    compare("make conformance", "pytest", "--pyargs", "opcert.conformance", "-n", "2", "-q")
    compare("smoke on ops-nn", *on_torch, "--specs", ops_nn, "--level", "smoke", "--shard", "2/5")
    compare("standard on ops-math", *on_torch, "--specs", ops_math, "--shard", "2/43")
    for op in "Attention", "Conv3DV2":
        arguments = "run", "--backend", "torch", "--catalogue", "--op", op, "--dtype", "float32"
        seconds = [own_cpu_seconds(folder / "opcert", *arguments) for folder in (BIN, other)]
        row(f"standard on {op}, without the kernel", *seconds, "s")


if __name__ == "__main__":
    if len(sys.argv) != 4:
        raise SystemExit(__doc__)
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
