"""A run past 2^31 elements, on kernels whose index is a signed 32-bit integer.

    python benchmarks/index_overflow.py [BITS]

It needs about 17 GiB of free memory. With BITS = 28, the index has that many bits and the tensors
are 16 times smaller. It exits with 1 unless opcert reports the fault of each kernel.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numba
import numpy as np

from opcert.backends import Backend

#: Transpose is in the bundled specs, and Neg only in the catalogue.
TESTS = ("Transpose", "int8", ()), ("Neg", "float16", ("--catalogue",))
GIB = 1 << 20  # in KiB


@numba.njit
def wrapped(index, bits):
    """Numba counts a negative index from the end, so the kernel reads wrong data and goes on."""
    return index << (64 - bits) >> (64 - bits)


@numba.njit
def negate(x, y, bits):
    for i in range(y.size):
        y[i] = x[wrapped(i, bits)] ^ 0x8000


@numba.njit
def gather(x, y, sizes, strides, bits):
    for row in range(y.size // sizes[-1]):
        start, rest = 0, row
        for axis in range(sizes.size - 2, -1, -1):
            start += rest % sizes[axis] * strides[axis]
            rest //= sizes[axis]
        for column in range(sizes[-1]):
            y[row * sizes[-1] + column] = x[wrapped(start + column * strides[-1], bits)]


class NarrowIndex(Backend):
    name = "narrow-index"

    def open(self, device, options):
        self.bits = int(options["bits"])

    def run(self, call):
        x, y = call.inputs[0], np.empty(*call.outputs[0])
        flat = [array.reshape(-1).view(f"u{x.itemsize}") for array in (x, y)]
        if call.op == "Neg":
            negate(*flat, self.bits)
        elif y.size:
            moved = np.atleast_1d(x.transpose(call.inputs[1].tolist()))
            gather(*flat, np.array(moved.shape), np.array(moved.strides) // x.itemsize, self.bits)
        return y


def kib(path, field):
    """A field of a file under /proc, or 0 if its process has ended."""
    with suppress(OSError, IndexError):
        return int(Path(path).read_text().split(f"\n{field}:")[1].split()[0])
    return 0


def family(pid):
    parents = {int(p.parent.name): kib(p, "PPid") for p in Path("/proc").glob("[0-9]*/status")}
    found = [pid]
    for parent in found:
        found += [child for child, own in parents.items() if own == parent]
    return found


def watch(process):
    """The peaks in KiB: of all memory together, sampled, and of the largest process."""
    shared_before, together = kib("/proc/meminfo", "Shmem"), 0
    while not (ended := os.wait4(process.pid, os.WNOHANG))[0]:
        private = sum(kib(f"/proc/{pid}/status", "RssAnon") for pid in family(process.pid))
        together = max(together, private + kib("/proc/meminfo", "Shmem") - shared_before)
        time.sleep(0.1)
    process.returncode = os.waitstatus_to_exitcode(ended[1])
    return together, ended[2].ru_maxrss


def is_caught(op, dtype, options, bits):
    command = [
        *(Path(sys.executable).with_name("opcert"), "run", "--op", op, "--dtype", dtype),
        *("--backend", f"{Path(__file__).resolve()}:NarrowIndex", "--option", f"bits={bits}"),
        *("--level", "smoke", "--max-elements", f"2^{bits - 1}", "--timeout", "600"),
        *options,
    ]
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        together, largest = watch(subprocess.Popen(command, cwd=folder))
        seconds = time.monotonic() - began
        results = json.loads(Path(folder, "opcert-results/report.json").read_text())["results"]
    print(
        f"{op} in {dtype}: {seconds:,.0f} s, {together / GIB:.1f} GiB in all, "
        f"{largest / GIB:.1f} GiB in the largest process",
        flush=True,
    )
    sizes = [[failure["input_elements"] for failure in result["failures"]] for result in results]
    return bool(sizes) and all(own and min(own) > 1 << bits - 1 for own in sizes)


if __name__ == "__main__":
    index_bits = int(sys.argv[1]) if sys.argv[1:] else 32
    caught = [is_caught(*test, index_bits) for test in TESTS]
    sys.exit(not all(caught))
