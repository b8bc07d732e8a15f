"""The plan of a run: its tests, with all that they need from the user's files.

Workers get the plan whole, so they need no disk in common with the controller.
"""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import product
from pathlib import Path

from opcert.backends.base import Capabilities
from opcert.backends.builtin import BUILTINS, DEFAULTS, waiver_files
from opcert.conformance.planning.earlier import Earlier, earlier_tests
from opcert.conformance.planning.entries import operator_names, read_specs, try_own_operators
from opcert.conformance.planning.examples import gather_examples
from opcert.conformance.planning.pairs import with_pair
from opcert.conformance.planning.sessions import identify
from opcert.conformance.planning.trials import fitted_to_kernel
from opcert.conformance.settings.options import CHECK_OPTIONS, OPTIONS, Settings
from opcert.conformance.settings.overrides import Override
from opcert.conformance.settings.waivers import Waiver, Waivers, read_waivers
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.registry import main_dtype
from opcert.reports.files import slug
from opcert.reports.formats.baseline import read_baseline
from opcert.reports.records import Report, Result, SourceFile, Status, WaiverRecord
from opcert.specs.documents import read_bytes
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError, unknown
from opcert.strategies.valid.space import variants_of, why_untestable


@dataclass(frozen=True, eq=False)
class Test:
    """One backend on one entry with one dtype."""

    __test__ = False  # pytest is not to collect this class

    #: Its name in pytest, and its place in an unsharded run.
    id: str
    position: int
    #: The backend's name.
    backend: str
    entry: Entry
    spec_file: str
    #: Why opcert cannot test the entry, if it cannot.
    untestable: str | None = None
    override: Override | None = None
    #: Those whose scope includes this test, on any device.
    waivers: Waivers = field(default_factory=dict)
    #: The content of each stored example to run first, by its name in a ledger.
    examples: Mapping[str, bytes] = field(default_factory=dict)
    #: Set if a baseline has known faults of its operator.
    earlier: Earlier | None = None
    #: What a pass needs, and planning has found that the test cannot give.
    missing_evidence: Sequence[str] = ()

    @property
    def dtype(self) -> str:
        return main_dtype(self.entry)

    def waivers_on(self, device: str) -> Waivers:
        return {id: waiver for id, waiver in self.waivers.items() if waiver.on(device)}

    def result(self, status: Status, reason: str | None = None) -> Result:
        """A result with nothing counted yet."""
        entry = self.entry
        names = self.backend, entry.op, entry.bin_filename, entry.dtypes
        place = self.id, self.position, self.spec_file, entry.chip
        tensors, dtype = entry.tensors, self.dtype
        others = {tensor.name: tensor.dtype for tensor in tensors if tensor.dtype != dtype}
        result = Result(*names, status, dtype, *place, reason)
        return replace(result, other_dtypes=others, by_width=entry.retyped)


@dataclass
class Plan:
    settings: Settings
    #: The folder that the settings' paths are relative to.
    folder: Path
    #: The expression given to pytest's -k.
    keyword: str | None = None
    specs: tuple[SourceFile, ...] = ()
    operators: tuple[SourceFile, ...] = ()
    waivers: dict[str, Waiver] = field(default_factory=dict)
    #: For each backend's name, what was given to --backend.
    backends: dict[str, str] = field(default_factory=dict)
    #: The name of the backend that was given to --against.
    against: str | None = None
    #: This shard's tests, the untestable ones included.
    tests: list[Test] = field(default_factory=list)
    #: The entries that --op and --dtype left out.
    left_out: list[Entry] = field(default_factory=list)
    #: For each spec file that could not be read, its name and the cause.
    broken_specs: tuple[str, ...] = ()
    baseline: Report | None = None
    notes: list[str] = field(default_factory=list)
    #: Why the run cannot certify, beside what its settings say.
    shortfalls: Sequence[str] = ()
    #: --inputs as it was given. The settings have the limits that were added to suit the kernel.
    given_inputs: str = ""

    @property
    def level(self) -> str:
        """As the report shows it."""
        return str(self.settings.level)

    @property
    def command(self) -> tuple[str, ...]:
        """The command that repeats the run. None can name a kernel that a test made."""
        settings = replace(self.settings, inputs=self.given_inputs)
        keyword = [f"-k{self.keyword}"] if self.keyword else []
        if settings.pair and settings.pair.given_kernel is not None:
            return ()
        others = settings.arguments(*OPTIONS.keys() - CHECK_OPTIONS)
        if settings.pair and len(others + keyword) == 1 and len(settings.device) < 2:
            return "opcert", "check", *settings.backend, *settings.arguments(*CHECK_OPTIONS)
        return "opcert", "run", *settings.arguments(), *keyword

    @property
    def waiver_records(self) -> Iterator[WaiverRecord]:
        return (WaiverRecord(id, w.text(), w.reason) for id, w in self.waivers.items())

    def accuracy(self, test: Test, capabilities: Capabilities) -> Accuracy:
        """How accurate a backend with these capabilities must be in this test."""
        rule = test.override.accuracy if test.override else Accuracy(self.settings.profile)
        return rule.allowing(capabilities.allowances, capabilities.flushes_subnormals)


def make_plan(
    settings: Settings,
    folder: Path,
    keyword: str | None = None,
    after_reading: Callable[[Plan], None] | None = None,
) -> Plan:
    """`after_reading` is called once the user's files are checked, before a backend is imported."""
    given_inputs = settings.inputs
    settings, fitting = fitted_to_kernel(with_pair(settings, folder), folder)
    specs = read_specs(settings)
    ops = operator_names(specs)
    for op in settings.op:
        if op not in ops:
            raise InputError(f"--op: {unknown('operator', op, ops)}")
    for i, override in enumerate(settings.override):
        override.check_ops(ops, f"{settings.config}: override[{i}].op")
    plan = Plan(settings, folder, keyword, given_inputs=given_inputs)
    plan.specs = tuple(SourceFile(spec.path, spec.sha256) for spec in specs)
    plan.broken_specs = tuple(spec.error for spec in specs if spec.error)
    plan.baseline = read_baseline(settings.baseline) if settings.baseline else None
    plan.operators = tuple(
        SourceFile(str(path), hashlib.sha256(read_bytes(path)).hexdigest())
        for path in settings.operators
    )
    plan.waivers = _user_waivers(settings, ops, [entry for spec in specs for entry in spec.entries])
    entries = [(s.path, variant) for s in specs for e in s.entries for variant in variants_of(e)]
    selected = [(path, entry) for path, entry in entries if _is_selected(entry, settings)]
    plan.left_out = [entry for _, entry in entries if not _is_selected(entry, settings)]
    examples, plan.notes = gather_examples(settings, [entry for _, entry in entries])
    plan.notes += fitting.notes
    plan.shortfalls = fitting.shortfalls
    plan.notes += [] if settings.pair else try_own_operators([entry for _, entry in selected])
    if after_reading:
        after_reading(plan)
    _add_backends(plan, ops)
    number, count = settings.shard or (1, 1)
    untestable = cache(why_untestable)  # slow, and the same for each backend
    tests, earlier = list(_tests(plan, selected)), {}
    if plan.baseline:
        earlier = earlier_tests(plan.baseline, [test.result(Status.NOT_RUN) for test in tests])
    plan.tests = [
        replace(
            test,
            untestable=fitting.untestable or untestable(test.entry),
            examples=examples.get(test.entry, {}),
            earlier=earlier.get(test.id),
            missing_evidence=fitting.missing_evidence,
        )
        for test in tests[number - 1 :: count]
    ]
    return plan


def _is_selected(entry: Entry, settings: Settings) -> bool:
    has_op = not settings.op or entry.op in settings.op
    if settings.pair:  # --dtype has made the entries, which may have no float input
        return has_op
    return has_op and (not settings.dtype or main_dtype(entry) in settings.dtype)


def _user_waivers(settings: Settings, ops: set[str], entries: list[Entry]) -> dict[str, Waiver]:
    paths = [] if settings.no_waivers else list(dict.fromkeys(settings.waivers))
    names, waivers = Counter(path.name for path in paths), dict[str, Waiver]()
    for path in paths:
        # By name alone where that is enough, so that shards on other machines agree.
        label = path.name if names[path.name] == 1 else str(path)
        waivers |= read_waivers(path, label, ops, entries)
    return waivers


def _add_backends(plan: Plan, ops: set[str]) -> None:
    """Find each backend's name, and add the waivers that ship with the built-in ones."""
    settings = plan.settings
    found = {t: _identify(t, plan) for t in dict.fromkeys(settings.backend or DEFAULTS)}
    for name, count in Counter(name for name, _ in found.values()).items():
        if count > 1:
            raise InputError(
                f"--backend: {count} backends are named {name!r}; give each its own name"
            )
    for target, (name, is_builtin) in found.items():
        plan.backends[name] = target
        for file in waiver_files(name) if is_builtin and not settings.no_waivers else ():
            for id, waiver in read_waivers(file, f"opcert:{name}/{file.name}", ops).items():
                plan.waivers[id] = waiver.model_copy(update={"backend": (name,)})
    if settings.against:
        plan.against, _ = _identify(settings.against, plan)


def _identify(target: str, plan: Plan) -> tuple[str, bool]:
    if target in BUILTINS and not (BUILTINS[target].missing or plan.settings.pair):
        return target, True  # without paying for the framework's import
    return identify(plan.settings, plan.folder, target)


def _tests(plan: Plan, entries: Sequence[tuple[str, Entry]]) -> Iterator[Test]:
    """Entry by entry, so that a worker can use the same cases for several backends."""
    seen = Counter[str]()
    for position, ((spec, entry), backend) in enumerate(product(entries, plan.backends)):
        dtype = main_dtype(entry)
        words = backend, entry.op, dtype, entry.chip, entry.bin_filename
        id = "-".join(slug(word, 80) for word in words if word)
        seen[id] += 1
        id += f".{seen[id]}" * (seen[id] > 1)
        scope = backend, entry.op, dtype, entry.bin_filename
        # The last override wins, so that a file can go from the general to the particular.
        override = next((o for o in reversed(plan.settings.override) if o.holds(*scope)), None)
        waivers = {name: waiver for name, waiver in plan.waivers.items() if waiver.holds(*scope)}
        yield Test(id, position, backend, entry, spec, override=override, waivers=waivers)
