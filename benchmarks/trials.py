"""Putting the fault benchmark's kernels to the test: by opcert, and by the baseline.

Kernels of one entry that declare the same things get the same cases. So they run side by side,
each case is built once, and a kernel leaves at its first finding.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

from faults.kernel import KernelBackend, kernels

from opcert.backends.memory import Staged
from opcert.backends.session.base import InProcess, Launch
from opcert.conformance.engine.run_test import Runner
from opcert.conformance.examiner import Examiner, is_exempt
from opcert.conformance.station import Station
from opcert.conformance.triage.investigation import Investigation
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import main_dtype
from opcert.specs import load_entries
from opcert.specs.call import Layout
from opcert.strategies.build import build
from opcert.strategies.levels import Effort, Level, plan
from opcert.strategies.space import Space

BASELINE = "baseline"


@dataclass(frozen=True)
class Heat:
    """Kernels that get the same cases."""

    names: tuple[str, ...]
    dtype: str
    #: One of opcert's levels, or BASELINE.
    level: str
    seed: int

    @property
    def entry(self):
        return _entry(kernels()[self.names[0]].op, self.dtype)


@dataclass(frozen=True)
class Trial:
    name: str
    dtype: str
    level: str
    seed: int
    #: What was found wrong with the kernel, or None.
    finding: str | None = None
    #: Only a case drawn at random showed it.
    by_chance: bool = False


@dataclass(frozen=True)
class Shrunk:
    name: str
    dtype: str
    kind: str
    #: Of every input and output.
    shapes: list[tuple[int, ...]]
    attrs: dict
    #: The size of the example's largest input of values.
    elements: int
    #: From the first finding to the confirmed example.
    seconds: float


@cache
def _entry(op, dtypes):
    main, _, out = dtypes.partition(">")
    entries = [variant for entry in load_entries() for variant in entry.variants()]
    own = (e for e in (*entries, *catalogue().entries) if (e.op, main_dtype(e)) == (op, main))
    return next(entry for entry in own if out in ("", entry.outputs[0].dtype))


def heats(chosen, level, seed):
    alike = defaultdict(list)
    for kernel in chosen:
        for dtype in kernel.dtypes:
            alike[kernel.op, dtype, repr(sorted(kernel.declares.items()))].append(kernel.name)
    return [Heat(tuple(names), dtype, level, seed) for (_, dtype, _), names in alike.items()]


def examiner_for(name):
    launch = Launch("faults.kernel:KernelBackend", options={"kernel": name})
    station = Station(InProcess(launch), name, launch.target)
    return Examiner(station, Accuracy(flushes=frozenset(station.ready().flushes_subnormals)))


def _planned(heat, examiner):
    declared = examiner.station.ready()
    space = Space(heat.entry, declared.degenerate_shapes)
    return space, plan(space, Effort(Level(heat.level), heat.seed), declared.strided)


def run(heat):
    """A Trial for each kernel."""
    found = _by_baseline(heat) if heat.level == BASELINE else _by_opcert(heat)
    return [
        Trial(name, heat.dtype, heat.level, heat.seed, *found.get(name, ())) for name in heat.names
    ]


def _first_findings(heat):
    running = [examiner_for(name) for name in heat.names]
    declared, accuracy = running[0].station.ready(), running[0].accuracy
    space, recipes = _planned(heat, running[0])
    for recipe in recipes:
        specimen = build(space, recipe, accuracy)
        rebuild = partial(_case_of, space, recipe)
        for examiner in [] if is_exempt(specimen.case, declared) else list(running):
            judgement = examiner.examine(specimen.case, specimen.expected, rebuild=rebuild)
            if judgement.findings:
                running.remove(examiner)
                yield examiner, space, specimen, judgement.findings[0]
        if not running:
            return


def _case_of(space, recipe):
    return build(space, recipe).case


def _by_opcert(heat):
    return {
        examiner.station.name: (
            f"{finding.kind} on {finding.case.shapes} {finding.case.call.attrs}: {finding.message}",
            specimen.recipe.drawn,
        )
        for examiner, _, specimen, finding in _first_findings(heat)
    }


def _by_baseline(heat):
    import baseline  # PyTorch is slow to import, and nothing else here needs it

    declares = kernels()[heat.names[0]].declares
    strided, degenerate = declares.get("strided", False), declares.get("degenerate_shapes", True)
    examples, found = baseline.draw_examples(heat.entry, heat.seed, strided, degenerate), {}
    for name in heat.names:
        backend = KernelBackend()
        backend.open(None, {"kernel": name})
        try:
            for example in examples:
                baseline.check(backend, _padded(example))
        except Exception as error:
            found[name] = (f"{type(error).__name__}: {str(error).splitlines()[0]}",)
    return found


def _padded(example):
    """With room around each input, as some kernels stray outside theirs."""
    call, views, right = example
    return call, [lambda x, view=view: _in_larger_buffer(view(x)) for view in views], right


def _in_larger_buffer(x):
    strides = tuple(stride // x.itemsize for stride in x.strides)
    return Staged(x.copy(), Layout(strides) if x.size and not x.flags.c_contiguous else None).array


def whole_test(name, dtype, level, seed):
    """The finished Runner of one kernel, as `opcert run` leaves it."""
    examiner = examiner_for(name)
    space, recipes = _planned(Heat((name,), dtype, level, seed), examiner)
    runner = Runner(examiner, space)
    runner.run([], recipes)
    return runner


def shrink(heat):
    """A Shrunk for each kernel that fails: its first finding, investigated as in any test."""
    results = []
    for examiner, space, specimen, finding in _first_findings(heat):
        began, history = time.monotonic(), examiner.station.earlier_calls()
        evidence = Investigation(examiner, space, specimen, finding).conclude(history)
        seconds, case = time.monotonic() - began, evidence.specimen.case
        size = max(array.size for array in evidence.specimen.arrays.values())
        name, attrs = examiner.station.name, dict(case.call.attrs)
        results.append(Shrunk(name, heat.dtype, evidence.kind, case.shapes, attrs, size, seconds))
    return results
