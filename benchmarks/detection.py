"""How many faulty kernels opcert catches, how many sound ones it accuses, and how far it shrinks.

    python benchmarks/detection.py --seeds 10 --level standard --level smoke --baseline -n 2
    python benchmarks/detection.py --only sound --level thorough
    python benchmarks/detection.py --shrink -k 'round.*'

Exits with 1 if a sound kernel is accused, or if `standard` or `thorough` misses a faulty one.
"""

import argparse
import statistics
import sys
from collections import Counter, defaultdict
from concurrent.futures import ProcessPoolExecutor
from fnmatch import fnmatch

import scoring
from faults.kernel import Fault, kernels

from opcert.strategies.effort import Level

BUNDLED = ("Exp", "Round", "Addr", "Expand", "Transpose")


def arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="kernels by name, as module.function")
    add("--op", action="append", help="kernels by operator; 'bundled' stands for those five")
    add("--only", choices=["faulty", "sound"])
    add("--level", action="append", choices=list(map(str, Level)), help="default: standard")
    add("--seeds", type=int, default=1, help="how many seeds")
    add("--first-seed", type=int, default=0)
    add("--baseline", action="store_true", help="also run plain Hypothesis, on bundled operators")
    add("--shrink", action="store_true", help="report shrunk sizes and times instead")
    add("-n", type=int, default=1, help="processes")
    add("-v", action="store_true", help="list each example, and what smoke and the baseline miss")
    return parser.parse_args()


def selected(options):
    ops = {op for name in options.op or [] for op in (BUNDLED if name == "bundled" else [name])}
    return [
        kernel
        for kernel in kernels().values()
        if any(fnmatch(kernel.name, pattern) for pattern in options.k or ["*"])
        and (not ops or kernel.op in ops)
        and options.only in (None, "faulty" if kernel.fault else "sound")
    ]


def each(function, groups, processes):
    if processes == 1:
        return [result for group in groups for result in function(group)]
    with ProcessPoolExecutor(processes) as pool:
        return [result for results in pool.map(function, groups) for result in results]


def is_error(score):
    return bool(score.finding) != bool(kernels()[score.name].fault)


def totals(found):
    """A faulty kernel is caught if it is in each of its dtypes; a sound one is accused in any."""
    names = {score.name for score in found}
    faulty = {name for name in names if kernels()[name].fault}
    errors = {score.seed: set() for score in found}
    for score in filter(is_error, found):
        errors[score.seed].add(score.name)
    caught = [len(faulty - wrong) for wrong in errors.values()]
    accused = [len(wrong - faulty) for wrong in errors.values()]
    share = f" (mean {statistics.mean(caught) / len(faulty):.1%})" if faulty else ""
    return (
        f"caught {span(caught)} of {len(faulty)}{share}, "
        f"accused {span(accused)} of {len(names - faulty)}"
    )


def span(counts):
    return str(min(counts)) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)}"


def report_detection(found, verbose):
    """Prints the scores, and says whether opcert kept its promise."""
    kept = True
    for level in dict.fromkeys(score.level for score in found):
        own = [score for score in found if score.level == level]
        for title, bundled in (("bundled operators", True), ("other operators", False)):
            if part := [s for s in own if (kernels()[s.name].op in BUNDLED) == bundled]:
                print(f"{level}, {title}: {totals(part)}")
        notes = defaultdict(list)
        for score in own:
            faulty, strict = kernels()[score.name].fault, level not in ("smoke", scoring.BASELINE)
            broken = is_error(score) and (strict or (not faulty and level != scoring.BASELINE))
            kept &= not broken
            if broken or (verbose and is_error(score)):
                notes["missed" if faulty else "accused", score.name, score.dtype].append(score)
            elif score.by_chance and strict:
                notes["caught only by a drawn case", score.name, score.dtype].append(score)
        for (what, name, dtype), some in sorted(notes.items()):
            seeds = " ".join(str(score.seed) for score in some)
            why = f": {some[0].finding}" if what == "accused" else ""
            print(f"  {what}: {name} {dtype}, seed {seeds}{why}")
    return kept


def report_shrinking(shrunk, verbose):
    for one in sorted(shrunk, key=lambda one: one.name) if verbose else ():
        shapes = " ".join(str(list(shape)) for shape in one.shapes)
        attrs = " ".join(f"{name}={value}" for name, value in one.attrs.items())
        print(f"{one.name} {one.dtype} {one.kind} {one.seconds:.2f} s: {shapes} {attrs}")
    print(f"{'kind of fault':48} examples  one element  median size  largest  slowest")
    for fault in Fault:
        if own := [one for one in shrunk if kernels()[one.name].fault is fault]:
            sizes = [one.elements for one in own]
            print(
                f"{fault:48} {len(own):8} {Counter(sizes)[1]:12} {statistics.median(sizes):12,.0f}"
                f" {max(sizes):8} {max(one.seconds for one in own):6.2f} s"
            )


def main():
    options = arguments()
    if not (chosen := selected(options)):
        sys.exit("no kernel matches")
    runs = [(chosen, level) for level in options.level or ["standard"]]
    if options.baseline and not options.shrink:
        runs.append(([kernel for kernel in chosen if kernel.op in BUNDLED], scoring.BASELINE))
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    groups = [
        g for some, level in runs for seed in seeds for g in scoring.groups(some, level, seed)
    ]
    if options.shrink:
        report_shrinking(each(scoring.shrink, groups, options.n), options.v)
    elif not report_detection(each(scoring.run, groups, options.n), options.v):
        sys.exit(1)


if __name__ == "__main__":
    main()
