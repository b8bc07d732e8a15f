"""Run `opcert check` before and after commits that fixed a Triton operator.

    python benchmarks/commits/run.py --liger GITDIR --flaggems GITDIR [--only a,b] [--jobs N]

The libraries are not in this repository: clone linkedin/Liger-Kernel and flagos-ai/FlagGems, and
install SQLAlchemy and PyYAML. `fixes.py` lists the commits. Either side of one may have other
faults, so the question is whether the parent has a fault that the child lacks. Each answer is kept
in OUT/COMMIT/SIDE/answer.txt.
"""

import argparse
import io
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fixes import FIXES

HERE = Path(__file__).resolve().parent
OPCERT = sys.executable, "-P", "-c", "from opcert.conformance.cli import main; main()"


class Outcome(NamedTuple):
    status: int
    faults: dict[tuple[str, str, str], list[str]]  # the symptoms of a dtype, kind and severity


def git(repository, *arguments, given=None):
    command = "git", "-C", repository, *arguments
    return subprocess.run(command, input=given, stdout=subprocess.PIPE, check=True).stdout


def extract(repository, revision, folder):
    """Write the Python and YAML files of `src`. `git archive` fails if a clone lacks any blob."""
    if folder.exists():
        return
    listing = git(repository, "ls-tree", "-r", "-z", "--full-tree", f"{revision}:src").decode()
    entries = [line.split("\t", 1) for line in listing.split("\0")]
    files = {entry[1]: entry[0].split()[2] for entry in entries if is_source(entry[-1])}
    request = "\n".join(files.values()).encode()
    blobs = io.BytesIO(git(repository, "cat-file", "--batch", given=request))
    unfinished = folder.with_suffix(".part")
    for name in files:
        size = blobs.readline().split()[-1]
        if not size.isdigit():
            sys.exit(f"{repository} lacks src/{name} of {revision}")
        (unfinished / name).parent.mkdir(parents=True, exist_ok=True)
        (unfinished / name).write_bytes(blobs.read(int(size)))
        blobs.readline()
    unfinished.rename(folder)


def is_source(name):
    return name.endswith((".py", ".yaml"))


def arguments_for(fix):
    function, inputs, options = fix.check
    return [
        *("check", f"{HERE / fix.library.calls}:{function}"),
        *("--reference", f"{HERE / 'references.py'}:{function}"),
        *("--inputs", inputs),
        *(word for dtype in fix.library.dtypes for word in ("--dtype", dtype)),
        *options,
    ]


def faults_in(report):
    faults = {}
    for result in json.loads(report.read_text())["results"] if report.exists() else ():
        for failure in result.get("failures", ()):
            key = result["dtype"], failure["kind"], failure.get("severity", "gross")
            faults[key] = sorted({*faults.get(key, ()), *failure.get("symptoms", ())})
    return faults


def checked(options, fix, side, revision):
    folder = options.out / fix.commit / side
    extract(getattr(options, fix.library.name), revision, folder / "src")
    results = folder / "results"
    shutil.rmtree(results, ignore_errors=True)  # or its examples would be run first
    paths = filter(None, [str(folder / "src"), os.environ.get("PYTHONPATH")])
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(paths),
        "GEMS_VENDOR": "nvidia",
        "FLAGGEMS_CACHE_DIR": str(folder / "cache"),
    }
    arguments = [*arguments_for(fix), "--out", str(results), *options.more]
    with (folder / "answer.txt").open("w") as answer:
        print("$ opcert", shlex.join(arguments), file=answer, flush=True)
        status = subprocess.call(
            [*OPCERT, *arguments], env=environment, stdout=answer, stderr=subprocess.STDOUT
        )
    return Outcome(status, faults_in(results / "report.json"))


def both_sides(options, fix):
    parent = checked(options, fix, "parent", f"{fix.commit}^")
    return parent, checked(options, fix, "child", fix.commit)


def verdict(parent, child):
    if not all(side.status == 0 or side.faults for side in (parent, child)):
        return "not judged"
    if parent.faults.keys() - child.faults.keys():
        return "a fault went away" if child.faults else "only the parent has a fault"
    # Weak evidence, since the symptoms of one fault depend on which cases ran.
    if any(set(symptoms) - set(child.faults[key]) for key, symptoms in parent.faults.items()):
        return "only a symptom went away"
    return "no fault went away"


def told(outcome):
    faults = [
        " ".join(key) + (f" ({', '.join(symptoms)})" if symptoms else "")
        for key, symptoms in sorted(outcome.faults.items())
    ]
    return "; ".join([f"exit {outcome.status}", *faults])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--liger", type=Path, metavar="GITDIR")
    parser.add_argument("--flaggems", type=Path, metavar="GITDIR")
    parser.add_argument("--only", default="", help="Parts of commits or of functions' names.")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, help="For sources, reports and answers.")
    parser.add_argument("more", nargs="*", help="After --, more options for opcert check.")
    options = parser.parse_args()
    fixes = [
        fix
        for fix in FIXES
        if getattr(options, fix.library.name)
        and any(part in f"{fix.commit} {fix.check.function}" for part in options.only.split(","))
    ]
    if not fixes:
        parser.error("no commit is selected: give --liger or --flaggems, and check --only")
    options.out = (options.out or Path(tempfile.mkdtemp())).resolve()
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(partial(both_sides, options), fixes)
        for fix, (parent, child) in zip(fixes, outcomes, strict=True):
            title = f"{fix.commit} {fix.check.function} ({fix.bug}): {verdict(parent, child)}"
            print(f"{title} | parent: {told(parent)} | child: {told(child)}", flush=True)
    print(f"The answers are in {options.out}")


if __name__ == "__main__":
    main()
