"""Running a job's tests in one worker, each on a backend that stays up between them."""

import time
from dataclasses import astuple, dataclass, field, replace

from opcert.backends.outcome import BackendError
from opcert.conformance.engine.against import Duel
from opcert.conformance.engine.run_test import Runner
from opcert.conformance.examiner import Examiner
from opcert.conformance.planning.entries import Subject
from opcert.conformance.planning.plan import Job, Target, Test, with_gap_waived
from opcert.conformance.settings.loading import Settings
from opcert.conformance.settings.overrides import Override
from opcert.conformance.station import Station
from opcert.conformance.workload import workload
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import Example, Setting, encode
from opcert.reports.formats.folder import EXAMPLES
from opcert.reports.records import BackendRecord, Failure, Result, Status
from opcert.strategies.levels import Effort


@dataclass(frozen=True)
class Delivery:
    """All that one test sends back to the controller."""

    result: Result
    backend: BackendRecord
    #: By file name.
    examples: dict[str, bytes] = field(default_factory=dict)
    #: Why the backend given to --against could not be used.
    against_error: str | None = None


class Certifier:
    def __init__(self, job: Job, device: str | None) -> None:
        self.job, self.settings, self.device = job, job.settings, device
        self._stations: dict[tuple[str, bool], Station] = {}

    def close(self) -> None:
        while self._stations:
            self._stations.popitem()[1].driver.close()

    def certify(self, test: Test) -> Delivery:
        began, station = time.monotonic(), self.station(test.target)
        examples: dict[str, bytes] = {}
        try:
            station.ready()
            if station.driver.supports(test.subject.entry):
                result = self._run(test, station, examples)
            else:
                result = test.unsupported()
        except BackendError as error:
            result = test.result(Status.NOT_RUN, str(error))
        if result.status is not Status.NOT_RUN:
            result = with_gap_waived(result, self.job.waivers_for(test, station.device))
        result = replace(result, device=station.device, seconds=round(time.monotonic() - began, 3))
        other = self.job.against and self.station(self.job.against, other=True)
        return Delivery(result, station.record(), examples, other.record().error if other else None)

    def station(self, target: Target, other: bool = False) -> Station:
        if (target.given, other) not in self._stations:
            # --device and --option are for the backend under test.
            settings = self.settings.model_copy(update={"option": {}}) if other else self.settings
            driver = settings.driver(target.given, None if other else self.device, self.job.folder)
            self._stations[target.given, other] = Station(driver, target.name, target.given)
        return self._stations[target.given, other]

    def examiner(self, test: Test) -> Examiner:
        station = self.station(test.target)
        override = override_for(self.settings, test.target.name, test.subject)
        accuracy = accuracy_for(self.settings, override, station)
        return Examiner(station, accuracy, self.job.waivers_for(test, station.device))

    def _run(self, test: Test, station: Station, examples: dict[str, bytes]) -> Result:
        settings, declared = self.settings, station.ready()
        override = override_for(settings, test.target.name, test.subject)
        effort = Effort(settings.level, settings.seed, settings.max_elements)
        takes = declared.strided, declared.degenerate_shapes, declared.shape_pool
        work = workload(test.subject, effort, *takes, keep=len(self.job.targets) > 1)
        runner = Runner(self.examiner(test), work.space, self._duel(test, override))
        runner.run(self.job.examples.get(test.subject, []), work.recipes, work.specimen)
        return replace(
            runner.counted(test.result(Status.PASSED)),
            case_digest=work.digest,
            override=override.text() if override else None,
            failures=self.failures(test, runner, examples),
        )

    def _duel(self, test: Test, override: Override | None) -> Duel | None:
        if not self.job.against:
            return None
        station = self.station(self.job.against, other=True)
        try:
            station.ready()
            if not station.driver.supports(test.subject.entry):
                return None
        except BackendError:
            return None
        return Duel(
            test.target.name, Examiner(station, accuracy_for(self.settings, override, station))
        )

    def failures(
        self, test: Test, runner: Runner, examples: dict[str, bytes]
    ) -> tuple[Failure, ...]:
        """The records of what a runner caught. Their examples are added to `examples`."""
        failures, examiner, symptoms = [], runner.examiner, runner.symptoms
        for kind, caught in runner.caught.items():
            finding = caught.finding
            failure = replace(
                finding.failure(caught.size),
                kind=kind,
                intermittent=caught.repeats > 1,
                earlier_calls=len(caught.earlier),
                replay_arguments=replay_arguments(self.settings, examiner.station),
                facts=(*caught.facts, *symptoms.facts(finding.kind, finding, examiner)),
                origin=symptoms.origin(finding.kind),
            )
            outputs = finding.outcome.outputs, tuple(right.values for right in finding.expected)
            setting = setting_of(self.settings, examiner)
            example = Example(
                finding.case, *outputs, failure, setting, caught.earlier, caught.repeats
            )
            if content := encode(example):
                name = example.file_name(test.subject.dtype)
                examples[name], failure = content, replace(failure, example=f"{EXAMPLES}/{name}")
            failures.append(failure)
        return tuple(failures)


def override_for(settings: Settings, backend: str, subject: Subject) -> Override | None:
    """The last one that holds, so that a file can go from the general to the particular."""
    names = backend, subject.entry.op, subject.dtype, subject.entry.bin_filename
    return next((o for o in reversed(settings.override) if o.holds(*names)), None)


def accuracy_for(settings: Settings, override: Override | None, station: Station) -> Accuracy:
    flushes = frozenset(station.ready().flushes_subnormals)
    return override.accuracy(flushes) if override else Accuracy(settings.profile, flushes=flushes)


def setting_of(settings: Settings, examiner: Examiner) -> Setting:
    station, accuracy = examiner.station, examiner.accuracy
    tolerance = astuple(accuracy.tolerance) if accuracy.tolerance else None
    device, timeout = station.driver.launch.device, settings.timeout
    profile = str(accuracy.profile)
    return Setting(
        station.name, station.given, device, settings.option, timeout, profile, tolerance
    )


def replay_arguments(settings: Settings, station: Station) -> tuple[str, ...]:
    given, device = station.given, station.driver.launch.device
    backend = [f"--backend={given}"] if given.startswith("-") else ["--backend", given]
    others = settings.arguments("option", "operators")
    return (*backend, *([f"--device={device}"] if device else []), *others)
