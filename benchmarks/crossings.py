"""Which crossings catch which faulty kernels of the benchmark at `standard`, and at what cost.

    python benchmarks/crossings.py -n 2
    python benchmarks/crossings.py -n 2 --op bundled --seed 3 --enough 3

A crossing that is never the only one to catch a kernel is a candidate for fewer rows. A kernel that
few cases catch shows where the margin is thin. Exits with 1 if a kernel is missed.
"""

import argparse
import sys
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from functools import partial

import detection
import scoring

from opcert.conformance.judging.judge import judge
from opcert.conformance.planning.limits import why_exempt
from opcert.strategies.arrays.build import build
from opcert.strategies.crossings.listing import CROSSINGS
from opcert.strategies.effort import Level

#: Stands for the opening cases, the drawn ones, and the sample of the spare crossings.
OTHER = "(spare, drawn or opening)"


@dataclass
class Catches:
    """Of one kernel in one dtype."""

    kernel: str
    #: The crossings of each case that caught it.
    cases: list[frozenset[str]] = field(default_factory=list)


def catches_of(enough, group):
    """A kernel runs no further case once so many have caught it."""
    sessions = {scoring.session_of(name): Catches(f"{name} {group.dtype}") for name in group.names}
    test = scoring.Cases.of(
        next(iter(sessions)), group.entry, Level(group.level), group.seed, group.sharing
    )
    for recipe in test.recipes:
        running = [session for session, found in sessions.items() if len(found.cases) < enough]
        if not running:
            break
        case = build(test.space, recipe, test.accuracy)
        for session in [] if why_exempt(case, test.declared) else running:
            (outcome,) = session.run_batch([case], rebuilds=[partial(build, test.space, recipe)])
            if judge(case, outcome, test.accuracy, case.expected).findings:
                sessions[session].cases.append(recipe.crossings or frozenset([OTHER]))
    return list(sessions.values())


def print_matrix(found, enough):
    caught, caught_alone = Counter(), defaultdict(list)
    for one in found:
        caught.update(frozenset().union(*one.cases))
        if 0 < len(one.cases) < enough:
            for name in frozenset.intersection(*one.cases):
                caught_alone[name].append(one.kernel)
    print(f"{'crossing':44} most rows  kernels caught  caught by no case without it")
    for name, most in [*((one.name, one.most) for one in CROSSINGS), (OTHER, "")]:
        print(f"{name:44} {most:9} {caught[name]:15}  {len(caught_alone[name])}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="kernels by name, as module.function")
    add("--op", action="append", help="kernels by operator; 'bundled' stands for those five")
    add("--seed", type=int, default=0)
    add("--enough", type=int, default=3, help="stop a kernel once so many cases have caught it")
    add("-n", type=int, default=1, help="processes")
    options = parser.parse_args(namespace=argparse.Namespace(only="faulty"))

    groups = scoring.groups(detection.selected(options), Level.STANDARD, options.seed)
    found = detection.each(partial(catches_of, options.enough), groups, options.n)
    print_matrix(found, options.enough)
    for one in sorted(found, key=lambda one: (len(one.cases), one.kernel)):
        if len(one.cases) < options.enough:
            names = "; ".join(" + ".join(sorted(crossings)) for crossings in one.cases)
            print(f"{len(one.cases)} cases catch {one.kernel}: {names}")
    sys.exit(not all(one.cases for one in found))


if __name__ == "__main__":
    main()
