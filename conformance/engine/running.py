"""Running the cases of one test, in four stages.

1. Stored examples, from earlier runs or from --examples.
2. The required cases (required.py), if the test may not get through all its cases. An autotuned
   kernel gets one more for each of its configurations (tuning.py).
3. The generated cases, which a queue (scheduling/) hands out in batches.
4. The search for the worst error (search.py).

Each judged case goes to the `Tally`, which counts it, and to the `Triage`, which groups its
findings and keeps the ledger. A test with many crashes or hangs gives up early (giving_up.py).
"""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind, OutOfTime
from opcert.backends.session.base import Session
from opcert.conformance.engine.against import CrossCheck
from opcert.conformance.engine.cases import cases_for
from opcert.conformance.engine.compile_pool import CompilePool
from opcert.conformance.engine.events import Advanced, Tell
from opcert.conformance.engine.following import following
from opcert.conformance.engine.giving_up import Losses
from opcert.conformance.engine.replay import replay
from opcert.conformance.engine.required import OUT_OF_TIME, RequiredCases
from opcert.conformance.engine.scheduling.budget import Allotment, Budget, WorkLimits
from opcert.conformance.engine.scheduling.budget_queue import BudgetQueue
from opcert.conformance.engine.scheduling.queue import CaseQueue
from opcert.conformance.engine.search import ErrorSearch
from opcert.conformance.engine.tally import Tally
from opcert.conformance.engine.tuning import cases_for_other_configurations
from opcert.conformance.grading.probe import Probe
from opcert.conformance.judging.judge import Judgement, judge, run_and_judge
from opcert.conformance.planning.limits import why_exempt, why_withheld
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sessions import backend_record
from opcert.conformance.triage.triage import Triage
from opcert.reference.definition import with_operator
from opcert.reports.examples.file import Example, decode
from opcert.reports.ledger import SEARCH
from opcert.strategies.arrays.build import GeneratedCase, build
from opcert.strategies.recipe import Recipe


class Running:
    """The state of one test while it runs. After `run`, run_test.py reads its public fields."""

    def __init__(
        self,
        test: Test,
        plan: Plan,
        session: Session,
        against: Session | None,
        tell: Tell | None = None,
    ) -> None:
        self._tell = tell
        self._test, self._settings, self._session = test, plan.settings, session
        self._policy = test.policy
        self._capabilities = session.open()
        self._accuracy = plan.accuracy(test, self._capabilities)
        may_follow, doubts = following(test, plan, session)
        self.cases = cases_for(test, plan, session, may_follow)
        space = self.cases.space
        self._build = partial(self.cases.build, accuracy=self._accuracy)
        #: What the baseline says of each case. None unless it has exactly this test's cases.
        self._known = None
        if test.earlier:
            backend = backend_record(session)
            self._known = test.earlier.known(self.cases.digest, session.device, backend)

        self.tally = Tally(space, self.cases.recipes)
        # Through the probe, the triage runs variants of a failing case, to grade it.
        probe = Probe(session, space, self._accuracy)
        self.triage = Triage(probe, test.waivers_on(session.device), self._known)
        self.cross_check = CrossCheck.start(test, plan, against) if against else None
        self._search = ErrorSearch(space, self._accuracy, bool(self._capabilities.shape_pool))
        self._losses = Losses(session)
        #: How many cases it did not run, because its failures cost too much.
        self.given_up = 0
        self._has_given_up_before = False

        #: With no time budget, a test of a spec file runs every case, so none needs to go first.
        #: The required ones then go last in the queue. They still run, so that this run has them in
        #: common with a run under any budget.
        self._runs_all = not (self._policy.needs_evidence or self._settings.time_budget)
        recipes = list(self.cases.recipes)
        if self._runs_all:
            recipes += [requirement.recipes[0] for requirement in self.cases.requirements]
        self.queue = CaseQueue(space, recipes)
        #: The reasons why the test cannot count as a pass, even if no case fails.
        self.missing_evidence = [*test.missing_evidence, *doubts]
        #: The test's deadlines, and the worker's time budget. `run` sets both.
        self._allotted, self._budget = Allotment(), Budget()
        #: The required cases that have run, without their arrays.
        self._done: list[tuple[Recipe, Outcome]] = []
        self.pool = CompilePool(self.cases)

    def run(self, budget: Budget, allotted: Allotment) -> str | None:
        """Runs all four stages. Gives the reason if it gave up or lost the backend, or else None.

        Running out of time also gives None. The cases that are left then count as skipped.
        """
        self._budget, self._allotted = budget, allotted
        self._session.deadline = allotted.follow_up_ends
        has_required = False
        try:
            self._replay_examples()
            self._run_required()
            has_required = True
            # The required cases are much alike, so one fault may have crashed them all.
            self._losses.forgive()
            self._run_other_configurations()
            self._choose_queue()
            while self.queue:
                if self._losses.are_too_high:
                    self._give_up()
                else:
                    self._run_batch()
            if self.given_up:
                return self._losses.why_stopped(self.given_up)
            if self.pool.is_in_use:
                self.tally.remarks["it compiles for each shape, so most cases shared a few"] = None
                self.queue.skipped += len(self.pool.replaced)
            elif not self.queue.skipped:
                self._search.run(
                    self._settings.level.searched, self.cases.draw.seed, self._searched
                )
        except OutOfTime:
            self.queue.skipped += len(self.queue)
            if not has_required:
                self.missing_evidence.append(OUT_OF_TIME)
        except BackendError as error:
            if self.triage.cases.failing:  # its status will not show that it stopped
                self.missing_evidence.append(str(error))
            return str(error)
        return None

    def _give_up(self) -> None:
        """Drops the cases that are left, because crashes and hangs have cost too much.

        With a baseline, the first call keeps the cases that returned a result in the baseline's
        run. They are likely to return again, and the gate needs them. A second call drops them too.
        """
        waiting, known = len(self.queue), self._known
        if known and not (self._has_given_up_before or self._losses.holds_too_much):
            self.queue.keep_only(lambda recipe: known.came_back(self.cases.number(recipe)))
        else:
            self.queue.keep_only(lambda recipe: False)
        self._has_given_up_before = True
        self.given_up += waiting - len(self.queue)
        self._losses.forgive()

    def _admits(self, case: GeneratedCase) -> bool:
        """Whether the backend is to be given this case.

        If not, the case is recorded as declined, unless it is exempt (see planning/limits.py).
        """
        is_admitted = self.tally.admits(case, self._capabilities)
        if not (is_admitted or why_exempt(case, self._capabilities)):
            self.triage.cases.declined.add(self.cases.number(case.recipe))
        return is_admitted

    def _replay_examples(self) -> None:
        """Runs and counts each stored example that the backend takes."""
        for name, content in self._test.examples.items():
            example = decode(content, "a stored example")
            # It may have come from an entry that has since been renamed.
            entry = self.cases.space.entry.narrowed_like(example.case.call.entry)
            case = replace(example.case, call=replace(example.case.call, entry=entry))
            operator = self._test.operator
            if why_withheld(with_operator(case, operator), self._capabilities):
                continue
            judgement = replay(self._session, replace(example, case=case), operator, self._accuracy)
            if judgement.outcome.kind is not OutcomeKind.DECLINED:
                self.tally.add(judgement)
                self.tally.stored += 1
                self.triage.add(name, _as_stored(judgement, example))

    def _run_required(self) -> None:
        """Runs each requirement, and notes those that gave no evidence. One case always runs."""
        if self._runs_all:
            return
        required = RequiredCases(
            self._test, self._build, self._run_one, self._follow_up, self._is_interpreted
        )
        began = time.monotonic()
        try:
            for requirement in self.cases.requirements:
                if self._done and time.monotonic() > self._allotted.required_end:
                    raise OutOfTime
                if self._losses.holds_too_much:
                    break
                if reason := required.why_unmet(requirement):
                    self.missing_evidence.append(reason)
        finally:
            self._budget.required_seconds.append(time.monotonic() - began)

    def _run_other_configurations(self) -> None:
        unkept = partial(build, self.cases.space, accuracy=self._accuracy)
        most_work = WorkLimits.of(self._settings.level, seconds=None).in_all
        for case in cases_for_other_configurations(self._done, unkept, most_work):
            if self._losses.are_too_high or not (judgement := self._searched(case)):
                self.tally.remarks["some of its autotuned configurations were not tried"] = None
                return
            self._losses.add(judgement, has_failed=bool(judgement.findings))
            self.pool.compiles += judgement.outcome.compiles
            self._tell_progress()

    def _tell_progress(self) -> None:
        if self._tell:
            self._tell(Advanced(self._test.id, self.tally.cases, self.pool.compiles))

    def _run_one(self, case: GeneratedCase) -> Outcome | None:
        """Runs a required case. None if the backend is not given it."""
        if not self._admits(case):
            return None
        (outcome,) = self._outcomes([case])
        if self._policy.compiles_at_first_call and not self._done:
            self._allotted = self._budget.refund(outcome.seconds, self._allotted)
            self._session.deadline = self._allotted.follow_up_ends
        self._done.append((case.recipe, replace(outcome, outputs=(), alternatives=())))
        return outcome

    def _is_interpreted(self) -> bool:
        """Whether a required case ran in Triton's interpreter. Only such a call reports `work`."""
        return any(outcome.work for _, outcome in self._done)

    def _choose_queue(self) -> None:
        """Switches to a `BudgetQueue`, if there is a time budget or the cases are slow."""
        seconds = self._settings.time_budget
        if seconds or self._is_interpreted() or self._policy.has_only_slow_cases:
            limits = WorkLimits.of(self._settings.level, seconds)
            self.queue = BudgetQueue(
                self.cases.space, self.cases.recipes, self._done, limits, self._allotted.cases_end
            )

    def _run_batch(self) -> None:
        """Runs and judges the next batch. Its arrays are freed when this method returns."""
        batch = self.queue.take(self._build_pooled, self._admits)
        build_next = partial(self.queue.build_ahead, self._build_pooled, batch)
        outcomes = self._outcomes(batch, meanwhile=build_next) if batch else []
        # A crash or a hang ends the batch, so there may be fewer outcomes than cases.
        self.queue.put_back(batch[len(outcomes) :])
        if any(outcome.compiles for outcome in outcomes):
            self.queue.slow_down()
        for case, outcome in zip(batch, outcomes, strict=False):
            self.queue.note(case.recipe, outcome)
        judged = [
            (case, judge(case, outcome, self._accuracy, case.expected))
            for case, outcome in zip(batch, outcomes, strict=False)
            if not outcome.is_too_slow
        ]
        for case, judgement in judged:
            self._take_in(case, judgement)

    def _build_pooled(self, recipe: Recipe) -> GeneratedCase:
        return self._build(self.pool.fitted(recipe))

    def _outcomes(
        self, batch: list[GeneratedCase], meanwhile: Callable[[], None] | None = None
    ) -> list[Outcome]:
        """Sends a batch to the backend, and does the work of `meanwhile` as that runs.

        The session remembers earlier calls, for a fault that needs them. It is given a function to
        rebuild each case, so that it need not keep the arrays.
        """
        rebuilds = [partial(build, self.cases.space, case.recipe) for case in batch]
        return self._session.run_batch(batch, self._losses.timeout, rebuilds, meanwhile)

    def _follow_up(self, case: GeneratedCase, outcome: Outcome) -> Judgement:
        judgement = judge(case, outcome, self._accuracy, case.expected)
        self._take_in(case, judgement)
        return judgement

    def _take_in(self, case: GeneratedCase, judgement: Judgement) -> None:
        """Gives a case's judgement to the tally, the search and the triage."""
        if judgement.outcome.is_out_of_device_memory:  # which other workers may have taken
            raise BackendError("the device ran out of memory; use fewer workers or smaller sizes")
        self.tally.add(judgement, case.recipe)
        self.pool.add(case.recipe, judgement.outcome)
        self._tell_progress()
        self._search.add(judgement)
        if self.cross_check:
            self.cross_check.add(judgement)
        earlier_work = self.triage.probe.work
        has_failed = self.triage.add(self.cases.number(case.recipe), judgement)
        # Grading takes further calls. They use up the budget only once no verdict can be worse.
        if has_failed and self.triage.has_gross_fault:
            self.queue.charge(self.triage.probe.work - earlier_work)
        # True if the case brought the backend down. Similar cases probably will too.
        if self._losses.add(judgement, has_failed):
            self.queue.postpone_like(case.recipe)

    def _searched(self, case: GeneratedCase) -> Judgement | None:
        """Runs and judges a case of the search. None if it is withheld, or if time has run out.

        The case depends on the kernel's errors, so it does not count as coverage.
        """
        if why_withheld(case, self._capabilities) or time.monotonic() > self._allotted.cases_end:
            return None
        judgement = run_and_judge(self._session, case, self._accuracy, case.expected)
        self.tally.add(judgement)
        if judgement.outcome.kind is not OutcomeKind.DECLINED:
            self.tally.drawn += 1
        self.triage.add(SEARCH, judgement)
        return judgement


def _as_stored(judgement: Judgement, example: Example) -> Judgement:
    """Marks the findings as those of a stored example, which need not be shrunk or confirmed."""
    # If the outputs are as they were when the example was stored, its stored failure is reused.
    now = [output.tobytes() for output in judgement.outcome.outputs]
    is_unchanged = now == [output.tobytes() for output in example.got]
    findings = (
        replace(
            finding,
            earlier=example.earlier,
            repeats=example.repeats,
            facts=("this is a stored example, and it still fails",),
            input_elements=example.failure.input_elements,
            stored=example.failure if is_unchanged else None,
        )
        for finding in judgement.findings
    )
    return replace(judgement, findings=tuple(findings))
