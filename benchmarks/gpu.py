"""What opcert does on a GPU: its device tests, its backends, and its Triton examples.

    python benchmarks/gpu.py [--out gpu-results] [--seconds 450] [--only tests,triton]

It keeps every core busy, and stops whatever is still running when the time is up. summary.md in
the output folder has the hardware, the versions and each job's result, and beside it are the logs
and the reports. Liger Kernel and JAX are run too, if they are installed.
"""

import argparse
import json
import os
import platform
import shlex
import signal
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path

from opcert.backends.session.host import processor

ROOT = Path(__file__).resolve().parents[1]
PYTHON = sys.executable, "-u"
OPCERT = *PYTHON, "-P", "-c", "from opcert.conformance.cli import main; main()"
#: Seconds that an interrupted job has to write its report.
GRACE = 15
PACKAGES = "opcert", "torch", "triton", "jax", "numpy", "liger-kernel"
#: For each of examples/triton/: its reference, and its inputs.
EXAMPLES = {
    "rms_norm": ("rms_norm", "... n, n"),
    "flash_attention": ("attention", "b h n d, b h n d, b h n d; d=16|32|64|128"),
}


@dataclass(frozen=True)
class Job:
    """A command for one core. It runs in a folder of the job's name."""

    name: str
    words: tuple
    #: The exit status that it should have. None for code of others, which may have faults.
    expected: int | None = 0


def device_tests():
    for path in sorted(ROOT.glob("tests/gpu/test_*.py")):
        words = *PYTHON, "-m", "pytest", path, "-vs", "--durations=0", "-pno:cacheprovider"
        yield Job(f"tests-{path.stem.removeprefix('test_')}", words)


def examples():
    folder = ROOT / "examples/triton"
    for name, (reference, inputs) in EXAMPLES.items():
        pair = "--reference", f"{folder}/model.py:{reference}", "--inputs", inputs
        for kernel, expected in (name, 0), (f"{name}_wrong", 1):
            words = *OPCERT, "check", f"{folder}/{name}.py:{kernel}", *pair, "--dtype", "float16"
            yield Job(f"example-{kernel}", words, expected)


def shards(name, count, *options, expected=0):
    for k in range(count, 0, -1):
        words = *OPCERT, "run", *options, "--shard", f"{k}/{count}"
        yield Job(f"{name}-{k}", words, expected)


def liger():
    installed = Path(find_spec("liger_kernel").origin).parents[1]
    script = *PYTHON, ROOT / "benchmarks/shipped/run.py", "--liger", installed, "--out", "."
    words = *script, "--", "--time-budget", "20"
    yield Job("liger-forward", words)
    yield Job("liger-backward", (*words, "--dtype", "float32", "--backward"))


def all_jobs():
    """The long ones come first, and the catalogue has what time is left."""
    on_gpu = "--device", "cuda"
    yield from liger() if find_spec("liger_kernel") else ()
    yield from shards("inductor", 4, "--backend", "inductor", *on_gpu, expected=None)
    yield from device_tests()
    yield from examples()
    yield from shards("triton", 3, "--backend", "triton", *on_gpu)
    yield from shards("torch", 2, "--backend", "torch", *on_gpu, expected=None)
    if find_spec("jax"):
        options = "--backend", "jax", "--device", "gpu", "--level", "smoke"
        yield from shards("jax", 2, *options, expected=None)
    options = "--backend", "torch", *on_gpu, "--catalogue", "--level", "smoke"
    yield from shards("catalogue", 16, *options, expected=None)


@dataclass(frozen=True)
class Ending:
    #: None if the time was up before it ended.
    status: int | None
    seconds: float


def run(job, out, deadline):
    began = time.monotonic()
    if began >= deadline:
        return Ending(None, 0)
    (folder := out / job.name).mkdir()
    threads = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")
    with (folder / "log.txt").open("w") as log:
        print(shlex.join(map(str, job.words)), file=log, flush=True)
        process = subprocess.Popen(
            job.words, cwd=folder, env=os.environ | threads, stdout=log, stderr=log, process_group=0
        )
    try:
        status = process.wait(deadline - began)
    except subprocess.TimeoutExpired:
        status = None
        stop(process)
    return Ending(status, time.monotonic() - began)


def stop(process):
    """opcert writes its report when it is interrupted."""
    os.killpg(process.pid, signal.SIGINT)
    with suppress(subprocess.TimeoutExpired):
        process.wait(GRACE)
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def what_it_saw(folder):
    """The statuses in a job's report, or else the last line of its log."""
    if (report := folder / "opcert-results/report.json").exists():
        results = json.loads(report.read_text())["results"]
        statuses = Counter(result["status"] for result in results)
        cases = sum(result["cases"] for result in results)
        return ", ".join(f"{n} {status}" for status, n in statuses.items()) + f"; {cases:,} cases"
    if (log := folder / "log.txt").exists():
        return log.read_text(errors="replace").strip().splitlines()[-1].strip("= ")
    return "not started"


def machine():
    import torch

    if not torch.cuda.is_available():
        sys.exit("PyTorch sees no GPU")
    card = torch.cuda.get_device_properties(0)
    yield f"GPU: {card.name}, {card.total_memory >> 20:,} MiB, sm_{card.major}{card.minor}"
    yield f"CUDA {torch.version.cuda}, cuDNN {torch.backends.cudnn.version()}"
    with suppress(OSError, subprocess.CalledProcessError):
        query = "nvidia-smi", "--query-gpu=driver_version", "--format=csv,noheader"
        yield f"Driver {subprocess.check_output(query, text=True).split()[0]}"
    yield f"Host: {processor()}, {len(os.sched_getaffinity(0))} cores"
    yield f"Python {platform.python_version()}"
    for name in PACKAGES:
        with suppress(PackageNotFoundError):
            yield f"{name} {version(name)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("gpu-results"), help="A new folder.")
    parser.add_argument("--seconds", type=float, default=450)
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--only", default="", help="Only jobs whose names begin with one of these.")
    options = parser.parse_args()
    began = time.monotonic()
    if options.out.exists():
        parser.error(f"{options.out} exists already; name a new folder with --out")
    jobs = [job for job in all_jobs() if job.name.startswith(tuple(options.only.split(",")))]
    if not jobs:
        parser.error(f"no job's name begins with {options.only}")
    lines = [f"- {fact}" for fact in machine()]
    lines += "", "| Job | Exit status | Seconds | What it saw |", "|---|---|---|---|"
    options.out.mkdir(parents=True)
    is_as_expected = True
    with ThreadPoolExecutor(options.jobs) as pool:
        endings = pool.map(partial(run, out=options.out, deadline=began + options.seconds), jobs)
        for job, ending in zip(jobs, endings, strict=True):
            status = "out of time" if ending.status is None else str(ending.status)
            if job.expected not in (None, ending.status):
                status, is_as_expected = f"**{status}, and not {job.expected}**", False
            seen = what_it_saw(options.out / job.name)
            lines.append(f"| {job.name} | {status} | {ending.seconds:.0f} | {seen} |")
    lines += "", f"{time.monotonic() - began:.0f} s in all."
    print(summary := "\n".join(lines))
    (options.out / "summary.md").write_text(summary + "\n")
    sys.exit(0 if is_as_expected else 1)


if __name__ == "__main__":
    main()
