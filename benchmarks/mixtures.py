"""How often a kernel with one, two or three faults gets that many failures.

    python benchmarks/mixtures.py --op bundled --faults 1 --faults 2 --faults 3 --count 100 -n 2

A mixture runs several faulty kernels of one entry, and is wrong wherever any of them is. One fault
can hide another completely, so the right count is that of the faults that were ever alone at a
wrong element, or alone in a wrong call.
"""

import argparse
import ctypes
import random
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scoring
from detection import each, selected
from faults.kernel import KernelBackend

from opcert.backends import Backend
from opcert.conformance.engine.run_test import run_test
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sessions import start_session
from opcert.conformance.settings.loading import checked_settings
from opcert.conformance.triage.investigation import Investigation
from opcert.reference.evaluation import expect
from opcert.specs.call import Case


class Mixture(Backend):
    """`--option kernels=NAME,NAME`."""

    #: The kernels that were to blame in the latest call, and in any call outside an investigation.
    blamed, shown = {}, set()
    investigating = False

    def open(self, device, options):
        self.parts = {name: KernelBackend() for name in options["kernels"].split(",")}
        for name, part in self.parts.items():
            part.open(device, {"kernel": name})
            self.strided |= part.strided

    def run(self, call):
        Mixture.blamed = {}
        rights = expect(Case.of(call))
        mixed = [np.array(right.values, order="C") for right in rights]
        wrong = defaultdict(list)
        # Each part gets the inputs as they came. What any of them changes is put back at the end.
        before, changed = [None if x is None else x.copy() for x in call.inputs], {}
        for name, part in self.parts.items():
            outputs = self._outputs(name, part, call, before, changed)
            if [(y.shape, y.dtype) for y in outputs] != [(y.shape, y.dtype) for y in mixed]:
                self._blame(name, "call")
                return outputs
            for k, (y, right) in enumerate(zip(outputs, rights, strict=True)):
                flat = right.compare(y, outputs).wrong
                wrong[k].append((name, flat))
                mixed[k].reshape(-1)[flat] = y.reshape(-1)[flat]
        for k, found in wrong.items():
            counts = np.bincount(np.concatenate([flat for _, flat in found]))
            for name, flat in found:
                Mixture.blamed |= {(name, k): flat}
                if (counts[flat] == 1).any():
                    self._blame(name, "alone")
        for i, (name, values) in changed.items():
            call.inputs[i][...] = values
            self._blame(name, "call")
        return mixed

    def _outputs(self, name, part, call, before, changed):
        inputs = call.inputs
        if not part.strided:  # it has never been asked to follow strides
            inputs = tuple(x if x is None or x.flags.c_contiguous else x.copy() for x in inputs)
        margins = [_margins(x) for x in inputs]
        try:
            outputs = part.run(replace(call, inputs=inputs))
        except Exception:
            self._blame(name, "call")
            raise
        if margins != [_margins(x) for x in inputs]:
            self._blame(name, "call")
        for i, (x, old) in enumerate(zip(call.inputs, before, strict=True)):
            if x is not None and x.tobytes() != old.tobytes():
                changed[i] = name, x.copy()
                x[...] = old
        outputs = outputs if isinstance(outputs, list | tuple) else [outputs]
        return [np.array(y, order="C") for y in outputs]

    def _blame(self, name, how):
        Mixture.blamed.setdefault((name, how), None)
        if not Mixture.investigating:
            Mixture.shown.add(name)


def _margins(x):
    """The bytes just outside a contiguous input of opcert's."""
    if x is None or x.base is None or not x.flags.c_contiguous or not x.size:
        return None
    start = x.ctypes.data
    return ctypes.string_at(start - 1, 1), ctypes.string_at(start + x.nbytes, 1)


@dataclass(frozen=True)
class Counted:
    group: scoring.Group
    #: The faults that showed, and the failures that were reported.
    shown: int
    failures: tuple
    investigations: int
    #: Investigations whose example has none of the faults of the elements that it began with.
    slid: int


def _culprits(session, finding):
    """The kernels that are wrong at a finding's elements, in a call made now."""
    session.run(finding.case)
    if finding.wrong is None:
        return {name for name, how in Mixture.blamed if how == "call"}
    own = {name: flat for (name, k), flat in Mixture.blamed.items() if k == finding.output}
    return {name for name, flat in own.items() if np.isin(finding.wrong, flat).any()}


def count(group):
    plain, slides = Investigation.run, []

    def watched(self):
        Mixture.investigating = True
        example = plain(self)
        if example.repeats == 1 and not example.earlier:
            before, after = (_culprits(self.session, one) for one in (self.finding, example))
            slides.append(bool(before) and not before & after)
        else:
            slides.append(False)
        Mixture.investigating = False
        return example

    option = {"kernels": ",".join(group.names)}
    settings = checked_settings(level=group.level, seed=group.seed, option=option, in_process=True)
    plan, Investigation.run, Mixture.shown = Plan(settings, Path.cwd()), watched, set()
    try:
        with closing(start_session(settings, plan.folder, "mixtures:Mixture", "mix")) as session:
            result = run_test(Test("mix", 0, "mix", group.entry, "mix"), plan, session).result
    finally:
        Investigation.run = plain
    shown = max(len(Mixture.shown), 1)
    return [Counted(group, shown, result.failures, len(slides), sum(slides))]


def mixtures(chosen, size, number, seed):
    """Draw a kernel, one of its dtypes, and then others of that entry with the same rules."""
    alike = defaultdict(list)
    for kernel in chosen:
        if kernel.declares.keys() <= {"strided"}:
            for dtype in kernel.dtypes:
                alike[kernel.op, dtype].append(kernel.name)
    firsts = [(key, name) for key, names in alike.items() for name in names if len(names) >= size]
    rng = random.Random(f"{size} {seed}")
    rng.shuffle(firsts)
    drawn = {}
    for (op, dtype), name in firsts * (1 if size == 1 else 20):
        others = rng.sample([other for other in alike[op, dtype] if other != name], size - 1)
        drawn.setdefault((dtype, frozenset([name, *others])), (name, *others))
    groups = [scoring.Group(names, dtype, "standard", seed) for (dtype, _), names in drawn.items()]
    return groups[:number]


def report(size, counted, verbose):
    tally = Counter(np.sign(len(one.failures) - one.shown) for one in counted)
    investigations = sum(one.investigations for one in counted)
    print(
        f"{size} fault(s): {tally[0]} of {len(counted)} right ({tally[0] / len(counted):.0%}), "
        f"{tally[-1]} too few, {tally[1]} too many; {sum(one.shown < size for one in counted)} "
        f"had a hidden fault; {sum(one.slid for one in counted)} of {investigations} "
        "investigations slid",
        flush=True,
    )
    for one in counted if verbose else ():
        if len(one.failures) != one.shown:
            print(f"  {one.group.dtype} {' '.join(one.group.names)}: {one.shown} shown")
            for f in one.failures:
                print(f"    {f.kind} in {sum(f.cases.values())} cases: {f.symptoms} {f.needs}")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("-k", action="append", metavar="GLOB", help="kernels by name, as module.function")
    add("--op", action="append", help="kernels by operator; 'bundled' stands for those five")
    add("--faults", action="append", type=int, help="in each mixture; default: 1, 2 and 3")
    add("--count", type=int, default=100, help="mixtures of each size")
    add("--seed", type=int, default=0, help="for the mixtures and for opcert's cases")
    add("-n", type=int, default=1, help="processes")
    add("-v", action="store_true", help="list each wrong count")
    options = parser.parse_args(namespace=argparse.Namespace(only="faulty"))
    for size in options.faults or (1, 2, 3):
        groups = mixtures(selected(options), size, options.count, options.seed)
        report(size, each(count, groups, options.n), options.v)


if __name__ == "__main__":
    import mixtures as module  # the backend is loaded by this name, and keeps its notes there

    module.main()
