"""Testing the fault benchmark's kernels, with opcert and with the baseline.

Kernels of one entry that declare the same things get the same cases. So they run side by side,
each case is built once, and a kernel leaves at its first finding.
"""

import time
from collections import defaultdict
from dataclasses import dataclass
from functools import cache, partial

from faults.kernel import KernelBackend, kernels

from opcert.backends.memory import InputBuffer
from opcert.backends.session.base import BackendSpec
from opcert.backends.session.in_process import InProcessSession
from opcert.conformance.engine.search import ErrorSearch
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.judge import judge
from opcert.conformance.planning.limits import why_exempt
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.conformance.triage.investigation import Investigation
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.catalogue import catalogue
from opcert.specs import load_entries
from opcert.specs.call import Layout
from opcert.strategies.arrays.build import build
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.sharing import MOST_SHARERS, NO_SHARING, Sharing
from opcert.strategies.valid.space import Space

BASELINE = "baseline"
main_dtype = SpecFiles().dtype_of


@dataclass(frozen=True)
class Group:
    """Kernels that get the same cases."""

    names: tuple[str, ...]
    dtype: str
    #: One of opcert's levels, or BASELINE.
    level: str
    seed: int

    @property
    def sharing(self):
        """At `standard`, a faulty kernel gets only its share of the spare crossings."""
        is_faulty = all(kernels()[name].fault for name in self.names)
        return Sharing(
            spare_one_in=MOST_SHARERS if is_faulty and self.level == Level.STANDARD else 1
        )

    @property
    def entry(self):
        return entry_of(kernels()[self.names[0]].op, self.dtype)


@dataclass(frozen=True)
class Score:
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
def entry_of(op, dtypes):
    main, _, out = dtypes.partition(">")
    entries = [variant for entry in load_entries() for variant in entry.variants()]
    own = (e for e in (*entries, *catalogue().entries) if (e.op, main_dtype(e)) == (op, main))
    return next(entry for entry in own if not out or entry.outputs[0].dtype == out)


def groups(chosen, level, seed):
    alike = defaultdict(list)
    for kernel in chosen:
        for dtype in kernel.dtypes:
            alike[kernel.op, dtype, repr(sorted(kernel.declares.items())), not kernel.fault].append(
                kernel.name
            )
    return [Group(tuple(names), dtype, level, seed) for (_, dtype, *_), names in alike.items()]


def session_of(name):
    spec = BackendSpec("faults.kernel:KernelBackend", name, options={"kernel": name})
    return InProcessSession(spec)


def run(group):
    """A Score for each kernel."""
    found = _by_baseline(group) if group.level == BASELINE else _by_opcert(group)
    return [
        Score(name, group.dtype, group.level, group.seed, *found.get(name, ()))
        for name in group.names
    ]


def _first_findings(group):
    sessions = [session_of(name) for name in group.names]
    return first_findings(sessions, group.entry, Level(group.level), group.seed, group.sharing)


@dataclass(frozen=True)
class Cases:
    """What a test of a backend runs, by what that declares."""

    declared: object
    accuracy: Accuracy
    space: Space
    recipes: list

    @classmethod
    def of(cls, session, entry, level, seed, sharing=NO_SHARING):
        declared = session.open()
        accuracy = Accuracy().allowing(declared.allowances, declared.flushes_subnormals)
        space = Space(entry, declared.degenerate_shapes)
        views = {"strided": declared.strided, "negative_strides": declared.negative_strides}
        return cls(
            declared, accuracy, space, recipes_for(space, level, seed, sharing=sharing, **views)
        )


def first_findings(sessions, entry, level, seed, sharing=NO_SHARING):
    """For each backend that fails, an Investigation of its first finding, not yet run."""
    test = Cases.of(sessions[0], entry, level, seed, sharing)
    declared, accuracy, space = test.declared, test.accuracy, test.space
    running = {session: ErrorSearch(space, accuracy) for session in sessions}
    found = []

    def attempt(session, case):
        (outcome,) = session.run_batch([case], rebuilds=[partial(build, space, case.recipe)])
        judgement = judge(case, outcome, accuracy, case.expected)
        if findings := judgement.findings:
            del running[session]
            pick = partial(_of_kind, findings[0].kind)
            found.append(Investigation(Probe(session, space, accuracy), findings[0], pick))
        return judgement

    for recipe in test.recipes:
        if running and not why_exempt(case := build(space, recipe, accuracy), declared):
            for session, search in list(running.items()):
                search.add(attempt(session, case))
    for session, search in list(running.items()):
        search.run(level.searched, seed, partial(attempt, session))
    return found


def _of_kind(kind, findings, is_steady):
    return next((finding for finding in findings if finding.kind is kind), None)


def _by_opcert(group):
    found = {}
    for investigation in _first_findings(group):
        finding, case = investigation.finding, investigation.finding.case
        text = f"{finding.kind} on {case.shapes} {case.call.attrs}: {finding.message}"
        found[investigation.probe.session.spec.name] = text, case.recipe.drawn
    return found


def _by_baseline(group):
    import baseline  # PyTorch is slow to import, and nothing else here needs it

    declares = kernels()[group.names[0]].declares
    strided, degenerate = declares.get("strided", False), declares.get("degenerate_shapes", True)
    examples, found = baseline.draw_examples(group.entry, group.seed, strided, degenerate), {}
    for name in group.names:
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
    return InputBuffer(
        x.copy(), Layout(strides) if x.size and not x.flags.c_contiguous else None
    ).array


def shrink(group):
    """A Shrunk for each kernel that fails: its first finding, investigated as in any test."""
    results = []
    for investigation in _first_findings(group):
        began, session = time.monotonic(), investigation.probe.session
        small = investigation.run()
        example = small.failure_kind, small.case.shapes, dict(small.case.call.attrs)
        seconds, size = time.monotonic() - began, small.input_elements
        results.append(Shrunk(session.spec.name, group.dtype, *example, size, seconds))
    return results
