"""How long `opcert check` takes, as ratios to another checkout of opcert in the same run.

    python benchmarks/checks/speed.py OTHER_OPCERT [check] [backward] [failing]

OTHER_OPCERT is that checkout's `opcert` executable. Times are less the import of PyTorch, which
opcert's process and the kernel's make side by side. So it is taken once from the wall time, and
twice from the CPU time. Run it on two idle cores. All the parts take about five minutes.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import torch

HERE = Path(__file__).resolve()
OURS = Path(sys.executable).parent / "opcert"
#: It ends at once, since opcert does not wait for PyTorch to unload either.
IMPORT_TORCH = "import os, torch; os._exit(0)"
INPUTS = {
    "rms_norm": "... n, n",
    "matmul": "m k, k n",
    "attention": "b h s d, b h t d, b h t d",
}


def rms_norm(x, weight):
    return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def right_rms_norm(x, weight):
    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-6)


def wrong_rms_norm(x, weight):
    """The mean leaves out all of a row past its first block."""
    return x * torch.rsqrt(x[..., :1024].pow(2).mean(-1, keepdim=True) + 1e-6) * weight


def matmul(a, b):
    return a @ b


def right_matmul(a, b):
    """Adds up the products of the two halves of k."""
    half = len(b) // 2
    return torch.addmm(a[:, :half] @ b[:half], a[:, half:], b[half:])


def wrong_matmul(a, b):
    """The tail of k is left out, if a whole tile comes before it."""
    end = len(b) // 64 * 64 or len(b)
    return a[:, :end] @ b[:end]


def attention(q, k, v):
    return torch.softmax(q @ k.mT / q.shape[-1] ** 0.5, -1) @ v


def right_attention(q, k, v):
    """Divides by the sum of the weights last, as a fused kernel does."""
    scores = q @ k.mT * q.shape[-1] ** -0.5
    weights = torch.exp(scores - scores.amax(-1, keepdim=True).detach())
    return weights @ v / weights.sum(-1, keepdim=True)


def wrong_attention(q, k, v):
    """Keys past the first block are left out."""
    return right_attention(q, k[..., :256, :], v[..., :256, :])


class Measured(NamedTuple):
    wall_seconds: float
    #: Of all its processes.
    cpu_seconds: float
    #: Of the largest process.
    peak_mib: float


def measure(*command, status=0):
    """Runs a command in an empty folder."""
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
        _, ended, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
    process.returncode = os.waitstatus_to_exitcode(ended)
    if process.returncode != status:
        raise SystemExit(f"{command} exited with {process.returncode}")
    return Measured(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def compare(other, kind, *options):
    """Checks the "right" or the "wrong" kernel of each reference, with both checkouts."""
    importing = min(measure(sys.executable, "-c", IMPORT_TORCH) for _ in range(3))
    for name, inputs in INPUTS.items():
        pair = f"{HERE}:{kind}_{name}", "--reference", f"{HERE}:{name}", "--inputs", inputs
        ours, theirs = (
            measure(opcert, "check", *pair, *options, status=int(kind == "wrong"))
            for opcert in (OURS, other)
        )
        wall = [run.wall_seconds - importing.wall_seconds for run in (ours, theirs)]
        cpu = [run.cpu_seconds - 2 * importing.cpu_seconds for run in (ours, theirs)]
        print(f"{kind}_{name}", *options)
        row("wall time", *wall, "s")
        row("CPU time", *cpu, "s")
        row("largest process", ours.peak_mib, theirs.peak_mib, "MiB")


def row(what, ours, theirs, unit):
    print(
        f"  {what}: {ours:,.1f} against {theirs:,.1f} {unit}: {ours / theirs:.2f} times", flush=True
    )


def check(other):
    compare(other, "right")


def backward(other):
    compare(other, "right", "--backward")


def failing(other):
    compare(other, "wrong")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (check, backward, failing)}
    if len(sys.argv) < 2 or not set(sys.argv[2:]) <= set(parts):
        raise SystemExit(__doc__)
    for name in sys.argv[2:] or parts:
        parts[name](Path(sys.argv[1]).resolve())
