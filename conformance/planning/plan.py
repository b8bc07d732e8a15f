"""All that a run needs, read and checked once. Workers get it whole, and need no shared disk."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from opcert.backends.builtin import BUILTINS, DEFAULTS, waiver_files
from opcert.backends.outcome import BackendError
from opcert.conformance.planning.entries import (
    Subject,
    operator_names,
    read_specs,
    subjects_of,
    try_own_operators,
)
from opcert.conformance.planning.examples import Stored, gather_examples
from opcert.conformance.settings.loading import Settings
from opcert.conformance.settings.waivers import Named, read_waivers
from opcert.reports.files import slug
from opcert.reports.records import Result, SourceFile, Status, Waived
from opcert.reports.verdicts import GAPS
from opcert.specs.documents import read_bytes
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError, unknown


@dataclass(frozen=True)
class Target:
    #: As given to --backend.
    given: str
    name: str
    #: The waivers that it ships with, if it is a built-in backend itself and not a subclass.
    waivers: tuple[Named, ...] = ()


@dataclass(frozen=True, eq=False)
class Test:
    __test__ = False  # pytest is not to collect this class

    id: str
    position: int
    target: Target
    subject: Subject

    def result(self, status: Status, reason: str | None = None) -> Result:
        """A result with nothing counted yet."""
        entry, subject = self.subject.entry, self.subject
        names = self.target.name, entry.op, entry.bin_filename, entry.dtypes
        place = self.id, self.position, subject.spec, entry.chip
        return Result(*names, status, subject.dtype, *place, reason)

    def unsupported(self) -> Result:
        return self.result(Status.UNSUPPORTED, "the backend has no kernel for the entry")


@dataclass
class Job:
    settings: Settings
    #: The folder that the settings' paths count from.
    folder: Path
    specs: tuple[SourceFile, ...] = ()
    operators: tuple[SourceFile, ...] = ()
    waivers: tuple[Named, ...] = ()
    targets: list[Target] = field(default_factory=list)
    against: Target | None = None
    #: This shard's tests, the untestable ones included.
    tests: list[Test] = field(default_factory=list)
    left_out: list[Subject] = field(default_factory=list)
    examples: dict[Subject, list[Stored]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)

    def waivers_for(self, test: Test, device: str) -> list[Named]:
        entry, subject = test.subject.entry, test.subject
        return [
            named
            for named in (*self.waivers, *test.target.waivers)
            if named.waiver.holds(test.target.name, entry.op, subject.dtype, entry.bin_filename)
            and named.waiver.on(device)
        ]


def with_gap_waived(result: Result, waivers: Sequence[Named]) -> Result:
    """A waived gap keeps its status, since it is still untested; it only stops failing the run."""
    covering = [
        w.id for w in waivers if result.status in GAPS and w.waiver.covers_gap(result.status)
    ]
    waived = tuple(Waived(id, result.status, result.declined_cases) for id in covering[:1])
    scope = tuple(named.id for named in waivers)
    return replace(result, waived=result.waived + waived, waivers_in_scope=scope)


def prepare(settings: Settings, folder: Path, checked: Callable[[Job], None]) -> Job:
    """`checked` is called once the user's files have been read, before any backend is imported."""
    specs = read_specs(settings)
    ops = operator_names(specs)
    for op in settings.op:
        if op not in ops:
            raise InputError(f"--op: {unknown('operator', op, ops)}")
    for i, override in enumerate(settings.override):
        override.check_ops(ops, f"{settings.config}: override[{i}].op")
    job = Job(
        settings,
        folder,
        tuple(SourceFile(spec.path, spec.sha256) for spec in specs),
        tuple(
            SourceFile(str(path), hashlib.sha256(read_bytes(path)).hexdigest())
            for path in settings.operators
        ),
        _user_waivers(settings, ops, [entry for spec in specs for entry in spec.entries]),
    )
    subjects: list[Subject] = []
    for subject in subjects_of(specs):
        wanted = not settings.op or subject.entry.op in settings.op
        wanted &= not settings.dtype or subject.dtype in settings.dtype
        (subjects if wanted else job.left_out).append(subject)
    job.examples, job.notes = gather_examples(settings, subjects, job.left_out)
    job.notes += try_own_operators(subjects)
    checked(job)
    for given in dict.fromkeys(settings.backend or DEFAULTS):
        job.targets.append(_identified(given, job, ops))
    for name, count in Counter(target.name for target in job.targets).items():
        if count > 1:
            raise InputError(
                f"--backend: {count} backends are named {name!r}; give each its own name"
            )
    if settings.against:
        job.against = _identified(settings.against, job, ops)
    number, count = settings.shard or (1, 1)
    job.tests = _tests(job.targets, subjects)[number - 1 :: count]
    return job


def _user_waivers(settings: Settings, ops: set[str], entries: list[Entry]) -> tuple[Named, ...]:
    paths = [] if settings.no_waivers else list(dict.fromkeys(settings.waivers))
    # By name alone where that is enough, so that shards on other machines agree.
    names = Counter(path.name for path in paths)
    labels = [path.name if names[path.name] == 1 else str(path) for path in paths]
    return tuple(
        w
        for p, label in zip(paths, labels, strict=True)
        for w in read_waivers(p, label, ops, entries)
    )


def _identified(given: str, job: Job, ops: set[str]) -> Target:
    builtin = BUILTINS.get(given)
    if builtin and not builtin.missing:  # known without paying for the framework's import
        name, defined_as = given, builtin.defined_as
    else:
        driver = job.settings.driver(given, None, job.folder)
        try:
            identity = driver.identify()
        except BackendError as error:
            raise InputError(f"backend {given} {error}") from None
        finally:
            driver.close()
        name, defined_as = identity.name, identity.defined_as
    ships = name in BUILTINS and BUILTINS[name].defined_as == defined_as
    if not ships or job.settings.no_waivers:
        return Target(given, name)
    own = {"backend": (name,)}
    files = waiver_files(name)
    waivers = [w for f in files for w in read_waivers(f, f"opcert:{name}/{f.name}", ops)]
    return Target(given, name, tuple(Named(id, w.model_copy(update=own)) for id, w in waivers))


def _tests(targets: Sequence[Target], subjects: Sequence[Subject]) -> list[Test]:
    """Entry by entry, so that a worker can use one plan of cases for several backends."""
    tests: list[Test] = []
    seen = Counter[str]()
    for subject in subjects:
        entry = subject.entry
        for target in targets:
            words = target.name, entry.op, subject.dtype, entry.chip, entry.bin_filename
            id = "-".join(slug(word, 80) for word in words if word)
            seen[id] += 1
            tests.append(Test(id + f".{seen[id]}" * (seen[id] > 1), len(tests), target, subject))
    return tests
