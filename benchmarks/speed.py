"""opcert's speed and memory on the torch backend, as ratios to baselines from the same run.

    python benchmarks/speed.py [start] [wall] [elements] [sweep] [memory] [runners]

Run it on an idle machine with at least two cores. All the parts take about 15 minutes.
"""

import json
import os
import shlex
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from opcert.backends.runners.files import NAMES, text_of
from opcert.specs import load_entries
from opcert.specs.dtypes import bits
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

HERE = Path(__file__).resolve().parent
BIN = Path(sys.executable).parent
TORCH_WAIVERS = HERE.parent / "backends/torch/waivers/bundled.toml"
ARITHMETIC = ("Exp", "Round", "Addr")

# `import pydantic` alone, like `import xdist` or `import rich`, loads next to nothing.
BARE_START = """
import hypothesis.strategies, jinja2, ml_dtypes, numpy, pytest, rich.console, typer, xdist.plugin
from pydantic import BaseModel, TypeAdapter
"""

BARE_SWEEP = """
import sys, torch
size, step = map(int, sys.argv[1:])
counting = torch.arange(size, dtype=torch.int32)
for start in range(-(1 << 31), 1 << 31, size * step):
    x = (counting + start).view(torch.float32)
    torch.exp(x), torch.exp(x.double())
"""


class Measured(NamedTuple):
    seconds: float
    #: Of the largest process.
    peak_mib: float
    report: dict | None


def measure(*command, cores=2, statuses=(0,)):
    """Run a command in an empty folder, on the first few cores."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    with tempfile.TemporaryDirectory() as folder:
        began = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            preexec_fn=lambda: os.sched_setaffinity(0, allowed),
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - began, os.waitstatus_to_exitcode(status)
        if process.returncode not in statuses:
            raise SystemExit(f"{command} exited with {process.returncode}")
        report = Path(folder, "opcert-results/report.json")
        data = json.loads(report.read_text()) if report.exists() else None
        return Measured(seconds, usage.ru_maxrss / 1024, data)


def opcert(*arguments, command="run", cores=2):
    return measure(BIN / "opcert", command, "--backend", "torch", *arguments, cores=cores)


def row(what, ours, theirs, unit):
    print(
        f"{what}: {ours:,.1f} against {theirs:,.1f} {unit}: {ours / theirs:,.2f} times", flush=True
    )


def start():
    """The least of five runs each, since these are short. Each is in a new, empty folder."""
    smoke = "--backend", "numpy", "--op", "Exp", "--dtype", "float32", "--level", "smoke"
    commands = (BIN / "opcert", "run", *smoke), (sys.executable, "-c", BARE_START)
    times = [[1000 * measure(*command).seconds for command in commands] for _ in range(5)]
    row("one smoke test, against importing the dependencies", *np.min(times, axis=0), "ms")


def wall():
    # The baseline exits 1, since assert_close rejects some of PyTorch's outputs.
    pytest = BIN / "pytest", HERE / "baseline.py", "-n", "2", "-p", "no:cacheprovider", "--tb=no"
    baseline = measure(*pytest, statuses=(0, 1)).seconds
    standard = opcert("-n", "2")
    row("standard, against the baseline", standard.seconds, baseline, "s")
    row("smoke, against the baseline", opcert("-n", "2", "--level", "smoke").seconds, baseline, "s")
    row(
        "isolated, against in-process",
        standard.seconds,
        opcert("-n", "2", "--in-process").seconds,
        "s",
    )
    row("one worker, against two", opcert().seconds, standard.seconds, "s")
    print(f"largest process at standard: {standard.peak_mib:,.0f} MiB")


def runners():
    """`standard` through each runner, over a local pipe."""

    def compare(what, target, *runner):
        command = "exec:" + shlex.join(map(str, [*runner, target]))
        # The built-in waivers do not apply through a command, so both get them as a user's.
        run = BIN / "opcert", "run", "-n2", "--waivers", TORCH_WAIVERS, "--backend"
        far, near = (measure(*run, backend) for backend in (command, target))
        row(f"{what}, against the ordinary run", far.seconds, near.seconds, "s")

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for language, file in NAMES.items():
            (folder / file).write_text(text_of(language))
        compare(
            "torch through the Python runner", "torch", sys.executable, folder / NAMES["python"]
        )
        cc, sources = ("cc", "-O2", f"-I{HERE.parent}/backends"), HERE.parent.glob("examples/c/*.c")
        subprocess.run([*cc, NAMES["c"], "-ldl", "-o", "runner"], cwd=folder, check=True)
        subprocess.run([*cc, "-shared", "-fPIC", *sources, "-lm", "-oa.so"], cwd=folder, check=True)
        compare("the C example through the C runner", folder / "a.so", folder / "runner")


def distinct(calls):
    """How many different pairs of attributes and input elements the outputs depend on."""
    keys = []
    for call in calls:
        inputs = list(call.inputs)
        if call.op == "Addr":
            inputs[1] = inputs[1][:, None]
        key = np.full(call.outputs[0].shape, hash(repr(call.attrs)) % (1 << 63), np.uint64).ravel()
        for array in inputs:
            key += np.broadcast_to(bits(array), call.outputs[0].shape).ravel()
            key *= np.uint64(0x9E3779B97F4A7C15)
            key ^= key >> np.uint64(29)
        keys.append(key)
    ordered = np.sort(np.concatenate(keys))
    return 1 + int(np.count_nonzero(np.diff(ordered)))


def elements():
    """Each side is timed on one core over its tests alone. Its inputs are counted afterwards."""
    import baseline
    import torch

    from opcert.backends import Unsupported

    report = opcert(*(f"--op={op}" for op in ARITHMETIC), cores=1).report
    torch.set_num_threads(1)
    backend, totals = baseline.TorchBackend(), np.zeros((len(ARITHMETIC), 4))
    entries = [entry for entry in load_entries() if entry.op in ARITHMETIC]
    baseline.draw_examples(entries[0], 1)  # Hypothesis's own start-up is not the baseline's work
    for entry in entries:
        began, judged = time.perf_counter(), []
        for example in baseline.draw_examples(entry, 0):
            with suppress(Unsupported):
                with suppress(AssertionError):
                    baseline.check(backend, example)
                judged.append(example[0])
        seconds = time.perf_counter() - began
        space = Space(entry)
        calls = (build(space, recipe).call for recipe in recipes_for(space, strided=True))
        (result,) = (r for r in report["results"] if r["entry"] == entry.bin_filename)
        # PyTorch declines integer Round with decimals, so those inputs are not judged.
        ran = (c for c in calls if not (result["declined_cases"] and c.attrs["decimals"]))
        totals[ARITHMETIC.index(entry.op)] += (
            distinct(ran),
            result["seconds"],
            distinct(judged),
            seconds,
        )
    named = {**dict(zip(ARITHMETIC, totals, strict=True)), "all": totals.sum(0)}
    for name, (ours, our_time, theirs, their_time) in named.items():
        row(f"distinct inputs, {name}", ours / our_time, theirs / their_time, "a second")


def bare_sweep(size, step=1):
    """Seconds for one in `step` of the chunks of this size."""
    return measure(sys.executable, "-c", BARE_SWEEP, str(size), str(step), cores=1).seconds


def sweep():
    ours = opcert("--op", "Exp", "--dtype", "float32", command="sweep", cores=1)
    size = min((1 << 14, 1 << 16, 1 << 18, 1 << 20), key=lambda size: bare_sweep(size, step=16))
    bare = bare_sweep(size)
    row("sweep of float32 Exp, against the kernel and a float64 exp", ours.seconds, bare, "s")
    print(f"largest process in the sweep: {ours.peak_mib:,.0f} MiB")


def memory():
    """How the largest process grows between two sizes, against the largest case's own tensors."""

    def peak_mib(op, size):
        selection = "--dtype", "float32", "--op", op, "--level", "smoke"
        return opcert(*selection, "--max-elements", str(size)).peak_mib

    def own_bytes(op):
        entry = next(e for e in load_entries() if (e.op, e.inputs[0].dtype) == (op, "float32"))
        space, size = Space(entry), 1 << 20
        recipes = recipes_for(space, Level.SMOKE, max_elements=size, strided=True)
        cases = (build(space, recipe) for recipe in recipes if np.prod(recipe.shape) > size)
        return max(
            sum(x.nbytes for x in case.arrays) / case.elements + case.call.outputs[0].dtype.itemsize
            for case in cases
        )

    small, large = 20, 80  # in 2^20 elements, so that MiB over these is bytes for each element
    peaks = {op: [peak_mib(op, size << 20) for size in (small, large)] for op in ARITHMETIC}
    for op, (low, high) in peaks.items():
        print(f"{op}: {low:,.0f} MiB at {small} x 2^20 elements, {high:,.0f} MiB at {large} x 2^20")
        further = (high - low) / (large - small)
        row(f"each further element of {op}, against its tensors", further, own_bytes(op), "bytes")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (start, wall, elements, sweep, memory, runners)}
    if not set(sys.argv[1:]) <= set(parts):
        raise SystemExit(__doc__)
    for name in sys.argv[1:] or parts:
        parts[name]()
