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
from opcert.backends.builtin import DEFAULTS, waiver_files
from opcert.conformance.planning.earlier import Earlier, earlier_tests
from opcert.conformance.planning.examples import gather_examples
from opcert.conformance.planning.leaders import Leader, Leaders
from opcert.conformance.planning.sessions import Sessions
from opcert.conformance.settings.options import Settings
from opcert.conformance.settings.overrides import Override
from opcert.conformance.settings.waivers import Waiver, Waivers, read_waivers
from opcert.conformance.sources.choice import source_for
from opcert.conformance.sources.source import Policy, Source
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.definition import Operator
from opcert.reference.registry import operators
from opcert.reports.files import slug
from opcert.reports.formats.baseline import read_baseline
from opcert.reports.records import Report, Result, SourceFile, Status, WaiverRecord
from opcert.specs.documents import read_bytes
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError, unknown
from opcert.specs.masking import masked
from opcert.strategies.effort import Level
from opcert.strategies.valid.space import variants_of, why_untestable


@dataclass(frozen=True, eq=False)
class Test:
    """One backend on one entry with one dtype."""

    __test__ = False  # pytest is not to collect this class

    #: Its name in pytest and in the report.
    id: str
    #: Its index among all the tests of an unsharded run.
    position: int
    #: The backend's name.
    backend: str
    entry: Entry
    spec_file: str
    source: Source = field(default_factory=SpecFiles)
    #: Why opcert cannot test the entry, if it cannot.
    untestable: str | None = None
    #: The entry whose test runs cases for this one, if the run has one (see leaders.py).
    leader: Leader | None = None
    #: How many entries of this operator, in this spec file, the run is sure to test. If there are
    #: enough, they share some cases among them (see strategies/sharing.py).
    tested_in_file: int = 0
    #: The override that sets this test's accuracy, or None if the run's profile does.
    override: Override | None = None
    #: The waivers whose scope includes this test, on any device.
    waivers: Waivers = field(default_factory=dict)
    #: The content of each stored example to run first, by its name in a ledger.
    examples: Mapping[str, bytes] = field(default_factory=dict)
    #: This test in the baseline, if its operator has known faults or declined cases there.
    earlier: Earlier | None = None
    #: Reasons, found in planning, why the test cannot count as a pass even if no case fails.
    missing_evidence: Sequence[str] = ()

    @property
    def operator(self) -> Operator:
        """The operator of a testable entry. It is looked up, since it cannot be pickled."""
        operator = self.source.operator_of(self.entry)
        assert operator
        return operator

    @property
    def policy(self) -> Policy:
        return self.source.policy

    @property
    def dtype(self) -> str:
        return self.source.dtype_of(self.entry)

    def waivers_on(self, device: str) -> Waivers:
        return {id: waiver for id, waiver in self.waivers.items() if waiver.on(device)}

    def result(self, status: Status, reason: str | None = None) -> Result:
        """A result for this test, with this status and nothing counted yet."""
        entry, dtype = self.entry, self.dtype
        return Result(
            self.backend,
            entry.op,
            entry.bin_filename,
            entry.dtypes,
            status,
            dtype,
            id=self.id,
            position=self.position,
            spec=self.spec_file,
            chip=entry.chip,
            reason=reason,
            other_dtypes={x.name: x.dtype for x in entry.tensors if x.dtype != dtype},
            by_width=entry.retyped,
        )


@dataclass
class Plan:
    """Everything that a run needs: its settings, its tests, and what the report must record."""

    settings: Settings
    #: The folder that the settings' paths are relative to.
    folder: Path
    source: Source = field(default_factory=SpecFiles)
    #: The expression given to pytest's -k.
    keyword: str | None = None
    #: The path and hash of each spec file, and of each file of the user's operators.
    specs: tuple[SourceFile, ...] = ()
    operators: tuple[SourceFile, ...] = ()
    waivers: dict[str, Waiver] = field(default_factory=dict)
    #: For each backend's name, its target: the text that was given to --backend.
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
    #: Remarks for the report, which change no verdict.
    notes: list[str] = field(default_factory=list)
    #: Reasons why the run cannot certify the backend, other than those that follow from the
    #: settings.
    shortfalls: Sequence[str] = ()

    @property
    def level(self) -> str:
        """As the report shows it."""
        return str(self.settings.level)

    @property
    def command(self) -> tuple[str, ...]:
        """The command that repeats the run. Empty if no command can."""
        return self.source.command(self.settings, self.keyword)

    @property
    def jobs(self) -> list[str]:
        """The names of the pieces of work that are dealt out to workers: each testable test."""
        return [test.id for test in self.tests if not test.untestable]

    @property
    def sessions(self) -> Sessions:
        return Sessions(self.settings, self.folder, self.source)

    @property
    def backends_to_start_ahead(self) -> list[str]:
        """The targets that a worker can start before it has unpickled the plan."""
        if self.settings.in_process or not self.source.has_builtin_backends:
            return []
        tested = {test.backend for test in self.tests if not test.untestable}
        return [target for name, target in self.backends.items() if name in tested]

    def note_unused_devices(self, workers: int) -> None:
        """Adds a note if there are fewer workers than devices, since each uses only one."""
        if workers < len(self.settings.device):
            used = ", ".join(map(masked, self.settings.device[:workers]))
            self.notes.append(f"only {used} was used: give -n to use every device")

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
    source: Source | None = None,
) -> Plan:
    """Reads and checks the user's files, and lists the tests. Raises `InputError` for a mistake.

    keyword:        the expression given to pytest's -k. It is recorded here, and pytest applies it
    after_reading:  is called with the plan, still without tests, once the files are checked and
                    before the backends are identified, which may import them
    source:         by default, the one that the settings ask for
    """
    source = source or source_for(settings, folder)
    # A check may first try its kernel, to learn which inputs it takes. The caveats are what the
    # report must then say.
    source, caveats = source.fitted_to_backend(
        settings, Sessions(settings, folder, source).borrowed
    )
    specs = source.specs(settings)
    ops = _operator_names(settings, specs)
    plan = Plan(settings, folder, source, keyword, shortfalls=caveats.shortfalls)
    _read_files(plan, specs, ops)
    # Each entry with the path of its spec file. One that serves several dtypes has a variant for
    # each.
    entries = [
        (spec.path, variant)
        for spec in specs
        for entry in spec.entries
        for variant in variants_of(entry, source.operator_of(entry))
    ]
    selected = [(path, entry) for path, entry in entries if _is_selected(entry, plan)]
    plan.left_out = [entry for _, entry in entries if not _is_selected(entry, plan)]
    examples, plan.notes = gather_examples(settings, source, [entry for _, entry in entries])
    plan.notes += caveats.notes
    plan.notes += source.try_entries([entry for _, entry in selected])
    if after_reading:
        after_reading(plan)

    _add_backends(plan, ops)
    tests, earlier = list(_tests(plan, selected)), {}
    if plan.baseline:
        earlier = earlier_tests(plan.baseline, [test.result(Status.NOT_RUN) for test in tests])
    # Shard I of N takes every N-th test, starting with the I-th.
    shard, shards = settings.shard or (1, 1)
    untestable = cache(why_untestable)  # slow, and the same for each backend
    plan.tests = [
        replace(
            _with_scoped_settings(test, plan),
            leader=test.leader if test.id not in earlier and _can_rely(test, plan) else None,
            untestable=caveats.untestable or untestable(test.entry, source.operator_of(test.entry)),
            examples=examples.get(test.entry, {}),
            earlier=earlier.get(test.id),
            missing_evidence=caveats.missing_evidence,
        )
        for test in tests[shard - 1 :: shards]
    ]
    return plan


def _operator_names(settings: Settings, specs: Sequence[Spec]) -> set[str]:
    """The operator names that a user may write. Raises if --op or an override has any other."""
    ops = {entry.op for spec in specs for entry in spec.entries} | set(operators())
    for op in settings.op:
        if op not in ops:
            raise InputError(f"--op: {unknown('operator', op, ops)}")
    for i, override in enumerate(settings.override):
        override.check_ops(ops, f"{settings.config}: override[{i}].op")
    return ops


def _read_files(plan: Plan, specs: Sequence[Spec], ops: set[str]) -> None:
    """Add the baseline and the user's waivers, and the digests of the files that define tests."""
    settings = plan.settings
    plan.specs = tuple(SourceFile(spec.path, spec.sha256) for spec in specs)
    plan.broken_specs = tuple(spec.error for spec in specs if spec.error)
    plan.baseline = read_baseline(settings.baseline) if settings.baseline else None
    plan.operators = tuple(
        SourceFile(str(path), hashlib.sha256(read_bytes(path)).hexdigest())
        for path in settings.operators
    )
    plan.waivers = _user_waivers(settings, ops, [entry for spec in specs for entry in spec.entries])


def _is_selected(entry: Entry, plan: Plan) -> bool:
    """Whether --op and --dtype keep this entry."""
    ops, dtypes = plan.settings.op, plan.source.dtype_filter(plan.settings)
    if ops and entry.op not in ops:
        return False
    return not dtypes or plan.source.dtype_of(entry) in dtypes


def _user_waivers(settings: Settings, ops: set[str], entries: list[Entry]) -> dict[str, Waiver]:
    """The waivers of the user's files, by id. `ops` and `entries` are to check their names."""
    paths = [] if settings.no_waivers else list(dict.fromkeys(settings.waivers))
    names = Counter(path.name for path in paths)
    waivers: dict[str, Waiver] = {}
    for path in paths:
        # A waiver's id starts with this label. It is the file's name alone where that is unique, so
        # that shards on machines with other paths have the same ids.
        label = path.name if names[path.name] == 1 else str(path)
        waivers |= read_waivers(path, label, ops, entries)
    return waivers


def _add_backends(plan: Plan, ops: set[str]) -> None:
    """Find each backend's name, and add the waivers that ship with the built-in ones."""
    settings = plan.settings
    found = {t: plan.sessions.identify(t) for t in dict.fromkeys(settings.backend or DEFAULTS)}
    for name, count in Counter(name for name, _ in found.values()).items():
        if count > 1:
            raise InputError(
                f"--backend: {count} backends are named {name!r}; give each its own name"
            )
    for target, (name, is_builtin) in found.items():
        plan.backends[name] = target
        if settings.no_waivers or not is_builtin:
            continue
        for file in waiver_files(name):
            for id, waiver in read_waivers(file, f"opcert:{name}/{file.name}", ops).items():
                plan.waivers[id] = waiver.model_copy(update={"backend": (name,)})
    if settings.against:
        plan.against, _ = plan.sessions.identify(settings.against)


def _tests(plan: Plan, entries: Sequence[tuple[str, Entry]]) -> Iterator[Test]:
    """A test for each entry and backend. `entries` has each entry with its spec file's path.

    The tests of one entry come together, so that a worker can use its cases for several backends.
    """
    seen = Counter[str]()
    # With -k, it is not known here which tests will run, so none may rely on another.
    tested = [] if plan.keyword else entries
    leaders = Leaders(tested, plan.source)
    in_file = Counter((spec, entry.op) for spec, entry in tested if not entry.retyped)
    for position, ((spec, entry), backend) in enumerate(product(entries, plan.backends)):
        dtype = plan.source.dtype_of(entry)
        words = backend, entry.op, dtype, entry.chip, entry.bin_filename
        id = "-".join(slug(word, 80) for word in words if word)
        seen[id] += 1
        if seen[id] > 1:
            id += f".{seen[id]}"
        tested_in_file = min(in_file[spec, entry.op], entry.in_file)
        yield Test(
            id,
            position,
            backend,
            entry,
            spec,
            plan.source,
            leader=leaders.of(spec, entry),
            tested_in_file=tested_in_file,
        )


def _with_scoped_settings(test: Test, plan: Plan) -> Test:
    """The test, with the override and the waivers whose scope includes it."""
    scope = test.backend, test.entry.op, test.dtype, test.entry.bin_filename
    # The last override wins, so that a file can go from the general to the particular.
    override = next((o for o in reversed(plan.settings.override) if o.holds(*scope)), None)
    waivers = {name: waiver for name, waiver in plan.waivers.items() if waiver.holds(*scope)}
    return replace(test, override=override, waivers=waivers)


def _can_rely(test: Test, plan: Plan) -> bool:
    """Whether the test has a leader that is to run all its cases, with nothing excused."""
    settings = plan.settings
    if not test.leader or settings.time_budget or settings.level is Level.THOROUGH:
        return False
    leader = _with_scoped_settings(replace(test, entry=test.leader.entry), plan)
    return not (leader.waivers or leader.override)
