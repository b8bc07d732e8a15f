"""One test: every case of one entry on one backend, ending in a result and its examples."""

import time
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from opcert.backends.outcome import BackendError, Ending
from opcert.conformance.engine.against import Duel
from opcert.conformance.engine.replay import replay
from opcert.conformance.engine.tally import Tally
from opcert.conformance.examiner import Examiner, is_exempt, past_limits
from opcert.conformance.judging.finding import Finding
from opcert.conformance.judging.judge import Judgement
from opcert.conformance.planning.examples import Stored
from opcert.conformance.settings.waivers import Named
from opcert.conformance.triage.facts.collector import Symptoms
from opcert.conformance.triage.investigation import Evidence, Investigation
from opcert.reference.acceptance.profiles import Accuracy
from opcert.reports.examples.file import Example, decode
from opcert.reports.records import FailureKind, Result, Status, Waived
from opcert.specs.call import Case
from opcert.strategies.build import Specimen, assemble, build
from opcert.strategies.recipe import Recipe
from opcert.strategies.space import Space

T = TypeVar("T")

# Once a test has failed, it goes on to look for faults of other kinds. But each crash costs a
# restart and each hang a wait, so it stops at whichever of these comes first.
_MOST_SECONDS_LOST = 15.0
_MOST_LOSSES_RUNNING = 12
_MOST_INVESTIGATIONS = 3  # for one kind of finding, if each turns out to be intermittent


@dataclass(frozen=True, eq=False)
class Caught:
    """A failure on its way to a report."""

    finding: Finding
    #: The size of the largest input of values.
    size: int
    earlier: tuple[Case, ...]
    repeats: int
    facts: tuple[str, ...]
    #: None for a stored example.
    evidence: Evidence | None = None

    @classmethod
    def anew(cls, found: Evidence) -> "Caught":
        size = max((array.size for array in found.specimen.arrays.values()), default=0)
        return cls(found.finding, size, found.earlier, found.repeats, found.facts, found)

    @classmethod
    def again(cls, finding: Finding, example: Example) -> "Caught":
        size, fact = example.failure.input_elements, "this is a stored example, and it still fails"
        return cls(finding, size, example.earlier, example.repeats, (fact,))


class Runner:
    def __init__(self, examiner: Examiner, space: Space, duel: Duel | None = None) -> None:
        self.examiner, self.space, self.duel = examiner, space, duel
        self.tally, self.symptoms = Tally(space), Symptoms()
        self.caught: dict[FailureKind, Caught] = {}
        self._waived = Counter[tuple[str, FailureKind]]()
        self._declined = Counter[str]()
        self._investigated = Counter[FailureKind]()
        self._drawn = self._stored = self._losses_running = 0
        self._seconds_lost = self._slowest = self._began = 0.0
        #: Why some cases were not run.
        self._cut_short: str | None = None

    def run(
        self,
        stored: Sequence[Stored],
        recipes: Sequence[Recipe],
        make: Callable[[Recipe, Accuracy], Specimen] | None = None,
    ) -> None:
        """`make` builds a recipe's case, if the caller may have it already."""
        queue, maker = deque(recipes), make or partial(build, self.space)

        def attempt(recipe: Recipe) -> None:
            if self._try(maker(recipe, self.examiner.accuracy)):
                # Cases like the one that brought the backend down go last.
                later = sorted(queue, key=partial(_likeness, recipe))
                queue.clear()
                queue.extend(later)

        for _ in self.each(stored, self._replay):
            pass
        for _ in self.each(recipes, lambda _: attempt(queue.popleft())):
            pass

    def each(self, items: Sequence[T], attempt: Callable[[T], object]) -> Iterator[None]:
        """Attempt the items one by one, for as long as that is of use."""
        for done, item in enumerate(items):
            hopeless = self._losses_running >= _MOST_LOSSES_RUNNING
            if hopeless or self._seconds_lost > _MOST_SECONDS_LOST:
                self._cut_short = f"{len(items) - done} cases were not run after repeated failures"
                return
            try:
                self._began = time.monotonic()
                attempt(item)
            except BackendError as error:
                self._cut_short = str(error)
                return
            yield

    def _replay(self, stored: Stored) -> None:
        example = decode(stored.content, stored.name)
        case = replace(example.case, call=replace(example.case.call, entry=self.space.entry))
        declared = self.examiner.station.ready()
        if is_exempt(case, declared) or past_limits(case, declared):
            return
        judgement = replay(self.examiner, replace(example, case=case))
        if judgement.outcome.ending is Ending.DECLINED:
            return
        self._stored += 1
        self.tally.add(judgement)
        for finding in judgement.findings:
            kind = Evidence.kind_of(finding, example.repeats)
            if waiver := self.examiner.waiver_for(finding, kind):
                self._waived[waiver.id, kind] += 1
            else:
                self.caught.setdefault(kind, Caught.again(finding, example))

    def _try(self, specimen: Specimen) -> bool:
        """Run one planned case, and say whether it cost the backend its process."""
        recipe = specimen.recipe
        if not self.admits(specimen.case):
            return False
        case, rebuild = specimen.case, partial(_case_of, self.space, recipe)
        judgement = self.examiner.examine(case, specimen.expected, self.patience(), rebuild)
        return self.take(specimen, judgement, recipe)

    def admits(self, case: Case) -> bool:
        """Whether the backend's declarations let it be given this case."""
        declared = self.examiner.station.ready()
        if is_exempt(case, declared):
            return False
        if limit := past_limits(case, declared):
            self._declined[limit] += 1
        return not limit

    def take(self, specimen: Specimen, judgement: Judgement, recipe: Recipe | None = None) -> bool:
        """Count a case and follow up its findings. Says whether it cost the backend its process."""
        seconds = time.monotonic() - self._began
        if judgement.outcome.ending is Ending.DECLINED:
            self._declined[judgement.outcome.message] += 1
            return False
        self._drawn += bool(recipe and recipe.drawn)
        self.tally.add(judgement, recipe)
        if self.duel:
            self.duel.add(judgement)
        if not self._pursue(specimen, judgement) or not judgement.outcome.ending.spoils:
            self._losses_running, self._slowest = 0, max(self._slowest, seconds)
            return False
        began = time.monotonic()
        self.examiner.station.ready()
        self._seconds_lost += min(seconds, 1) + time.monotonic() - began
        self._losses_running += 1
        return True

    def patience(self) -> float | None:
        """Once a hang is on record, there is no need to wait for another in full."""
        if FailureKind.TIMEOUT not in self.caught:
            return None
        return min(max(20 * self._slowest, 1), self.examiner.station.driver.launch.timeout)

    def _pursue(self, specimen: Specimen, judgement: Judgement) -> bool:
        """Deal with a case's findings, and say whether any of them counts."""
        standing = []
        for finding in judgement.findings:
            if waiver := self.examiner.waiver_for(finding):
                self._waive(waiver, finding.kind, specimen)
            else:
                standing.append(finding)
        self.symptoms.see(judgement, standing)
        if not standing:
            return False
        fresh = [finding for finding in standing if finding.kind not in self.caught]
        history = self.examiner.station.earlier_calls() if fresh else []
        for finding in fresh:
            if self._investigated[finding.kind] and self._is_known_flake(specimen, finding):
                continue
            self._investigated[finding.kind] += 1
            evidence = Investigation(self.examiner, self.space, specimen, finding).conclude(history)
            if waiver := self.examiner.waiver_for(evidence.finding, evidence.kind):
                self._waived[waiver.id, evidence.kind] += 1
            else:
                self.caught.setdefault(evidence.kind, Caught.anew(evidence))
        return bool(self.caught)

    def _is_known_flake(self, specimen: Specimen, finding: Finding) -> bool:
        """This kind has proved intermittent before. Is there no more to this finding than that?"""
        flaky = FailureKind.NONDETERMINISTIC
        if flaky in self.caught and self._investigated[finding.kind] >= _MOST_INVESTIGATIONS:
            return True
        if flaky not in self.caught and not self.examiner.waiver_for(finding, flaky):
            return False
        return not all(
            self.examiner.recurs(finding.kind, specimen.case, specimen.expected) for _ in range(4)
        )

    def _waive(self, named: Named, kind: FailureKind, specimen: Specimen) -> None:
        self._waived[named.id, kind] += 1
        when = named.waiver.when
        if when and when.contains:
            # One NaN must not excuse a whole tensor, so the case runs again without such values.
            arrays = {place: when.cleansed(array) for place, array in specimen.arrays.items()}
            accuracy = self.examiner.accuracy
            cleansed = assemble(self.space, specimen.recipe, specimen.form, arrays, accuracy)
            if not when.holds(cleansed.case):  # the operator's repairs may bring such values back
                self._pursue(cleansed, self.examiner.examine(cleansed.case, cleansed.expected))

    def counted(self, result: Result) -> Result:
        """The result with its status and counts. The failures are the caller's to add."""
        declined = self._declined.total()
        refusal = "; ".join(reason for reason, _ in self._declined.most_common(3))
        status, reason = Status.WAIVED if self._waived else Status.PASSED, None
        if self.caught or self._cut_short:
            status, reason = Status.FAILED if self.caught else Status.NOT_RUN, self._cut_short
        elif declined:
            status, reason = Status.PARTIAL if self.tally.computed else Status.UNSUPPORTED, refusal
        elif self.tally.elements == self.tally.open and not self._waived:
            status, reason = Status.NOT_RUN, "no element could be judged"
        return replace(
            self.tally.counted(result),
            status=status,
            reason=reason,
            drawn_cases=self._drawn,
            stored_cases=self._stored,
            declined_cases=declined,
            waived=tuple(Waived(id, kind, cases) for (id, kind), cases in self._waived.items()),
            against=self.duel.record() if self.duel else None,
        )


def _case_of(space: Space, recipe: Recipe) -> Case:
    return build(space, recipe).case


def _likeness(fatal: Recipe, other: Recipe) -> int:
    return (len(other.shape) == len(fatal.shape)) + (other.shape == fatal.shape)
