"""What `opcert check` says of the Triton kernels that other projects ship.

    python benchmarks/shipped/run.py --liger DIR --flaggems DIR --tutorials DIR --unsloth DIR
        [--only softmax,liger-rope] [--jobs 2] [--out DIR] [-- --dtype float32 --backward]

The kernels are not in this repository. Each DIR is a clone of linkedin/Liger-Kernel,
flagos-ai/FlagGems, triton-lang/triton or unslothai/unsloth, or the folder that has the package or
the tutorials. Any may be left out.

Options after `--` go to `opcert check`. A `--dtype` there replaces a kernel's usual one, unless it
takes no other, and `--backward` leaves out the kernels that have no backward pass. Each kernel gets
a folder in OUT with its answer, its reports, and a log that begins with the command.
"""

import argparse
import inspect
import os
import shlex
import subprocess
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import flaggems_pairs
import liger_pairs
import tutorials_pairs
import unsloth_pairs

OPCERT = sys.executable, "-P", "-c", "from opcert.conformance.cli import main; main()"
#: Each has PAIRS, and a MARKER, the path that shows which folder to import from.
SOURCES = {
    "liger": liger_pairs,
    "flaggems": flaggems_pairs,
    "tutorials": tutorials_pairs,
    "unsloth": unsloth_pairs,
}


@dataclass(frozen=True)
class Check:
    name: str
    #: The folder to import the library from.
    library: Path
    words: list[str]


def library_in(text, marker):
    clone = Path(text).resolve()
    for folder in clone, clone / "src", clone / "python/tutorials":
        if (folder / marker).exists():
            return folder
    raise argparse.ArgumentTypeError(f"{text} has no {marker}")


def address(function):
    return f"{inspect.getfile(function)}:{function.__name__}"


def words_for(pair, dtypes):
    words = [address(pair.kernel), "--reference", address(pair.reference), "--inputs", pair.inputs]
    for dtype in dtypes if dtypes and pair.takes_other_dtypes else [pair.dtype]:
        words += "--dtype", dtype
    for allowance in pair.allow:
        words += "--allow", allowance
    return [*words, "--fail-on", "gross"]


def all_checks(options):
    parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
    parser.add_argument("--dtype", action="append")
    asked, rest = parser.parse_known_args(options.more)
    for source, table in SOURCES.items():
        library = getattr(options, source)
        for pair in table.PAIRS if library else ():
            if pair.has_backward or "--backward" not in rest:
                name = f"{source}-{pair.kernel.__name__}"
                yield Check(name, library, words_for(pair, asked.dtype) + rest)


def run(check, out):
    """The exit status, the seconds, and the answer's first line."""
    (folder := out / check.name).mkdir(parents=True, exist_ok=True)
    words = ["check", *check.words, "--out", str(folder)]
    paths = filter(None, [str(check.library), os.environ.get("PYTHONPATH")])
    began = time.monotonic()
    # FlagGems stores the configurations that it has tuned, which would steer a later run.
    with tempfile.TemporaryDirectory() as cache:
        environment = {"GEMS_VENDOR": "nvidia", "OMP_NUM_THREADS": "1", **os.environ}
        environment |= {"PYTHONPATH": os.pathsep.join(paths), "FLAGGEMS_CACHE_DIR": cache}
        ended = subprocess.run([*OPCERT, *words], env=environment, capture_output=True, text=True)
    answer = ended.stdout.strip() or ended.stderr.strip()
    (folder / "answer.txt").write_text(answer + "\n")
    (folder / "log.txt").write_text(f"opcert {shlex.join(words)}\n{ended.stderr}")
    return ended.returncode, time.monotonic() - began, answer.partition("\n")[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    for source, table in SOURCES.items():
        library = partial(library_in, marker=table.MARKER)
        parser.add_argument(f"--{source}", type=library, metavar="DIR")
    parser.add_argument("--only", default="", help="Only those with one of these in their names.")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="For answers and reports.")
    parser.add_argument("more", nargs="*", help="After --, more options of opcert check.")
    options = parser.parse_args()
    parts = options.only.split(",")
    checks = [check for check in all_checks(options) if any(part in check.name for part in parts)]
    if not checks:
        parser.error("no kernel to check; give a source, or change --only")
    out = options.out or Path(tempfile.mkdtemp())
    began, statuses = time.monotonic(), Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        endings = pool.map(partial(run, out=out), checks)
        for check, (status, seconds, line) in zip(checks, endings, strict=True):
            statuses[status] += 1
            print(f"{check.name:<24} exit {status} {seconds:4.0f} s  {line}", flush=True)
    counts = ", ".join(f"{count} exit {status}" for status, count in sorted(statuses.items()))
    print(f"{len(checks)} checked in {time.monotonic() - began:.0f} s: {counts}. Answers: {out}")


if __name__ == "__main__":
    main()
