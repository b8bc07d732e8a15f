"""Whether each faulty kernel gets the severity that it is labelled with, and a true allowance.

    python benchmarks/severity.py -n 2
    python benchmarks/severity.py -k 'norms.*'

Exits with 1 if a fault of logic is `small` in any dtype, or if under 95% of the kernels are right.
"""

import argparse
import random
import sys
import zlib
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import partial
from math import prod

import scoring
from detection import each
from faults.kernel import kernels

from opcert.backends.session.base import BackendSpec
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.grading.excuses import Excuses
from opcert.conformance.grading.probe import Probe
from opcert.conformance.grading.severity import graded
from opcert.conformance.judging.judge import judge
from opcert.conformance.planning.limits import why_exempt
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.records import Severity
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

TARGET = 0.95
#: To save time, a kernel gets no more cases once so many have failed: of any size, and large ones.
ENOUGH, ENOUGH_FOR_LARGE, LARGE = 100, 12, 1 << 15


@dataclass
class Outcome:
    """Of one kernel in one dtype."""

    name: str
    dtype: str
    #: The failing cases that have an element of each severity.
    cases: Counter = field(default_factory=Counter)
    #: The allowances that its failures would name.
    allowances: set = field(default_factory=set)

    @property
    def severity(self):
        return worst(self.cases)


def worst(severities):
    return max(severities, key=lambda severity: severity.grade)


def is_held_out(name):
    """A third of the kernels were not looked at while the rules were made."""
    return zlib.crc32(name.encode()) % 3 == 0


def is_large(recipe):
    return prod(recipe.shape) > LARGE


def session_of(name):
    return InProcessSession(BackendSpec("faults.kernel:KernelBackend", options={"kernel": name}))


class Grader:
    """Grades one kernel's cases. Those of one severity stand for one failure."""

    def __init__(self, name, dtype, space, accuracy):
        self.probe = Probe(session_of(name), space, accuracy)
        self.probe.session.open()
        self.outcome = Outcome(name, dtype)
        self._failed = 0
        self._excuses = defaultdict(partial(Excuses, self.probe))

    def add(self, case):
        probe = self.probe
        rebuild = partial(build, probe.space, case.recipe)
        (outcome,) = probe.session.run_batch([case], rebuilds=[rebuild])
        findings = judge(case, outcome, probe.accuracy, case.expected).findings
        parts = [part for finding in findings for part in graded(finding, probe)]
        self._failed += bool(parts)
        self.outcome.cases.update({part.severity for part in parts})
        for part in parts:
            self._excuses[part.severity].add(part.finding)

    def wants(self, recipe):
        enough = ENOUGH_FOR_LARGE if is_large(recipe) else ENOUGH
        return self._failed < enough and not self.is_settled

    @property
    def is_settled(self):
        """No further case could change its severity, or have a gross failure name an allowance."""
        excuses = self._excuses.get(Severity.GROSS)
        return bool(excuses) and not excuses.options()

    def finished(self):
        """A kernel that is settled early has not shown all that its other failures would."""
        for excuses in () if self.is_settled else self._excuses.values():
            self.outcome.allowances.update(*excuses.options()[:1])
        return self.outcome


def run(group):
    declared = session_of(group.names[0]).open()
    accuracy = Accuracy().allowing(declared.allowances, declared.flushes_subnormals)
    space = Space(group.entry, declared.degenerate_shapes)
    graders = [Grader(name, group.dtype, space, accuracy) for name in group.names]
    views = {"strided": declared.strided, "negative_strides": declared.negative_strides}
    recipes = list(recipes_for(space, Level(group.level), group.seed, **views))
    random.Random(group.seed).shuffle(recipes)
    for recipe in sorted(recipes, key=is_large):
        running = [grader for grader in graders if grader.wants(recipe)]
        if running and not why_exempt(case := build(space, recipe, accuracy), declared):
            for grader in running:
                grader.add(case)
    return [grader.finished() for grader in graders]


def report(outcomes):
    """Prints the figures, and says whether both targets are met."""
    own = defaultdict(list)
    for outcome in outcomes:
        if outcome.cases:
            own[outcome.name].append(outcome)
    table, small_logic, held_out = Counter(), 0, []
    for name, some in sorted(own.items()):
        label, got = kernels()[name].severity, worst(one.severity for one in some)
        table[label, got] += 1
        if is_held_out(name):
            held_out.append(got is label)
        is_small_logic = label is Severity.GROSS and any(
            one.severity is Severity.SMALL for one in some
        )
        small_logic += is_small_logic
        if got is not label or is_small_logic:
            print(f"{name} is {label}, and got", *(f"{o.severity} in {o.dtype}" for o in some))
        if allowances := sorted(set().union(*(one.allowances for one in some))):
            print(f"{name} is offered", *allowances)
    print(f"\n{'labelled':16}", *(f"{f'got {got}':>20}" for got in Severity))
    for label in Severity:
        print(f"{label:16}", *(f"{table[label, got]:20}" for got in Severity))
    right = sum(table[severity, severity] for severity in Severity)
    print(f"right: {right} of {len(own)} ({right / len(own):.1%})")
    print(f"of those held out: {sum(held_out)} of {len(held_out)}")
    print(f"faults of logic that are small in some dtype: {small_logic}")
    return right >= TARGET * len(own) and not small_logic


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="kernels by name, as module.function")
    add("--level", default="standard", choices=list(map(str, Level)))
    add("--seed", type=int, default=0)
    add("-n", type=int, default=1, help="processes")
    options = parser.parse_args()
    chosen = [
        kernel
        for name, kernel in kernels().items()
        if kernel.fault and any(fnmatch(name, pattern) for pattern in options.k or ["*"])
    ]
    outcomes = each(run, scoring.groups(chosen, options.level, options.seed), options.n)
    if not any(outcome.cases for outcome in outcomes):
        sys.exit("no kernel matches, or none fails")
    sys.exit(0 if report(outcomes) else 1)


if __name__ == "__main__":
    main()
