"""Whether the gate is exact, on random pairs of the benchmark's faults.

    python benchmarks/gate.py --count 200 -n 2

With a baseline of fault A, the kernel A must stay green on another seed. A with B must go red
whenever B makes any element wrong that A left right. The kernels themselves note whether it does.
"""

import argparse
import random
import tempfile
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scoring
from detection import each, selected
from faults.kernel import KernelBackend, kernels

from opcert.backends import Backend
from opcert.conformance.engine.run_test import run_test
from opcert.conformance.engine.running import Running
from opcert.conformance.planning.earlier import earlier_tests
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.recording.builder import ReportBuilder
from opcert.conformance.settings.loading import checked_settings
from opcert.reference.definition import with_operator
from opcert.reference.evaluation import expect
from opcert.reference.registry import declared_for
from opcert.reports.formats.baseline import read_baseline, render_baseline
from opcert.reports.records import Status
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.call import Case


class Both(Backend):
    """The kernel `--option a=NAME`, but wrong also wherever the kernel `--option b=NAME` is."""

    name = "both"
    #: Whether opcert is running its cases, and not its further calls about them.
    is_watching = False
    #: Whether B has spoilt an element, or a call, that A had right.
    b_has_shown = False

    def open(self, device, options):
        self.a, self.b = (_opened(options.get(name)) for name in "ab")
        vars(self).update(self.a.kernel.declares)

    def run(self, call):
        untouched = replace(call, inputs=tuple(map(_copy_in_its_layout, call.inputs)))
        rights = expect(with_operator(Case.of(call), declared_for(call.entry))) if self.b else ()
        mixed = _arrays(self.a.run(call))
        if not self.b or _forms(mixed) != _forms(rights):
            return mixed
        try:
            theirs = _arrays(self.b.run(untouched))
        except Exception:
            self._note(True)
            raise
        if _forms(theirs) != _forms(rights):
            self._note(True)
            return theirs
        before = _wrong(mixed, rights)
        for y, own, of_a, of_b in zip(mixed, theirs, before, _wrong(theirs, rights), strict=True):
            further = np.setdiff1d(of_b, of_a)
            y.reshape(-1)[further] = own.reshape(-1)[further]
        now = _wrong(mixed, rights)
        self._note(any(np.setdiff1d(*pair).size for pair in zip(now, before, strict=True)))
        return mixed

    def _note(self, is_spoilt):
        Both.b_has_shown |= is_spoilt and Both.is_watching


def _opened(name):
    if name is None:
        return None
    backend = KernelBackend()
    backend.open(None, {"kernel": name})
    return backend


def _copy_in_its_layout(x):
    """With the memory around it, since some kernels stray outside their inputs."""
    if x is None or not x.size:
        return x
    block = x
    while isinstance(block.base, np.ndarray):
        block = block.base
    return np.ndarray(x.shape, x.dtype, block.copy(), x.ctypes.data - block.ctypes.data, x.strides)


def _arrays(outputs):
    return [
        np.array(y, order="C")
        for y in (outputs if isinstance(outputs, list | tuple) else [outputs])
    ]


def _forms(outputs):
    return [(y.shape, y.dtype) for y in outputs]


def _wrong(outputs, rights):
    return [right.compare(y, outputs).wrong for y, right in zip(outputs, rights, strict=True)]


@dataclass(frozen=True)
class Trial:
    group: scoring.Group
    #: Of A in the baseline's run.
    failures: int
    a_is_green: bool
    b_has_shown: bool
    both_are_red: bool
    baseline_bytes: int

    @property
    def is_known(self):
        """If not, the test is clean, and other seeds may rightly find A."""
        return self.failures > 0

    @property
    def holds(self):
        return (self.a_is_green or not self.is_known) and (
            self.both_are_red or not self.b_has_shown
        )


def report_on(group, seed, baseline=None, **option):
    """The report of one test, made as a run makes it."""
    settings = checked_settings(level=group.level, seed=seed, option=option, in_process=True)
    test = Test("both", 0, "both", group.entry, "gate")
    if baseline:
        earlier = earlier_tests(baseline, [test.result(Status.NOT_RUN)])
        test = replace(test, earlier=earlier.get(test.id))
    plan = Plan(
        settings, Path.cwd(), backends={"both": "gate:Both"}, tests=[test], baseline=baseline
    )
    builder = ReportBuilder(plan)
    with closing(plan.sessions.start("gate:Both", "both")) as session:
        builder.handle(run_test(test, plan, session))
    return builder.report(ended=True)


def trial(group):
    (a, b), plain = group.names, Running._outcomes

    def watched(running, batch, meanwhile=None):
        Both.is_watching = True
        try:
            return plain(running, batch, meanwhile)
        finally:
            Both.is_watching = False

    first = report_on(group, group.seed, a=a)
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "baseline.json")).write_text(text := render_baseline(first))
        baseline = read_baseline(file)
    unchanged = report_on(group, group.seed + 1, baseline, a=a)
    Running._outcomes, Both.b_has_shown = watched, False
    try:
        changed = report_on(group, group.seed + 2, baseline, a=a, b=b)
    finally:
        Running._outcomes = plain
    is_green, is_red = exit_status(unchanged) is Exit.OK, exit_status(changed) is Exit.FAILED
    size = len(text.partition('"tests":')[2])
    return [Trial(group, len(first.results[0].failures), is_green, Both.b_has_shown, is_red, size)]


def pairs(chosen, count, level, seed):
    """Each A at most once, with a B for the same entry that declares the same."""
    alike, rng = defaultdict(list), random.Random(seed)
    for kernel in chosen:
        for dtype in kernel.dtypes:
            alike[kernel.op, dtype].append(kernel.name)
    possible = defaultdict(list)
    for (_, dtype), names in alike.items():
        for a in names:
            declared = kernels()[a].declares
            others = (b for b in names if b != a and kernels()[b].declares == declared)
            possible[a] += [((a, b), dtype) for b in others]
    drawn = [rng.choice(own) for own in possible.values() if own]
    rng.shuffle(drawn)
    return [scoring.Group(*pair, level, rng.randrange(1000)) for pair in drawn[:count]]


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="kernels by name, as module.function")
    add("--op", action="append", help="kernels by operator; 'bundled' stands for those five")
    add("--count", type=int, default=200, help="pairs")
    add("--level", default="standard")
    add("--seed", type=int, default=0, help="for the pairs and for opcert's seeds")
    add("-n", type=int, default=1, help="processes")
    options = parser.parse_args(namespace=argparse.Namespace(only="faulty"))
    chosen = pairs(selected(options), options.count, options.level, options.seed)
    trials = each(trial, chosen, options.n)
    for one in trials:
        if not one.holds or (one.is_known and one.both_are_red and not one.b_has_shown):
            print(one)
    known, shown = [t for t in trials if t.is_known], [t for t in trials if t.b_has_shown]
    size = np.mean([one.baseline_bytes for one in known])
    print(f"it holds for {sum(one.holds for one in trials)} of {len(trials)} pairs")
    print(f"A is known in {len(known)}, and stays green in {sum(t.a_is_green for t in known)}")
    print(
        f"B shows in {len(shown)}, and turns the gate red in {sum(t.both_are_red for t in shown)}"
    )
    print(f"A is told as one failure in {sum(one.failures == 1 for one in known)}")
    print(f"a failing test takes {size:,.0f} bytes of a baseline")
    return 0 if all(one.holds for one in trials) else 1


if __name__ == "__main__":
    import gate as module  # the backend is loaded by this name, and keeps its notes there

    raise SystemExit(module.main())
