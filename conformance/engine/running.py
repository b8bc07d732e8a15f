"""The cases of one test, in order: stored, required, generated, and searched for."""

import time
from dataclasses import replace
from functools import partial

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind, OutOfTime
from opcert.backends.session.base import Session
from opcert.conformance.engine.against import CrossCheck
from opcert.conformance.engine.budget import Allotment, Budget, WorkLimits
from opcert.conformance.engine.budget_queue import BudgetQueue
from opcert.conformance.engine.cases import cases_for
from opcert.conformance.engine.giving_up import Losses
from opcert.conformance.engine.queue import CaseQueue
from opcert.conformance.engine.replay import replay
from opcert.conformance.engine.required import OUT_OF_TIME, RequiredCases
from opcert.conformance.engine.search import ErrorSearch
from opcert.conformance.engine.tally import Tally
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
    def __init__(self, test: Test, plan: Plan, session: Session, against: Session | None) -> None:
        self._test, self._settings, self._session = test, plan.settings, session
        self._policy = test.policy
        self._capabilities = capabilities = session.open()
        self._accuracy = accuracy = plan.accuracy(test, capabilities)
        self.cases = cases = cases_for(test, plan, capabilities)
        earlier, waivers = test.earlier, test.waivers_on(session.device)
        self._known = (
            earlier.known(cases.digest, session.device, backend_record(session))
            if earlier
            else None
        )
        self.tally = Tally(cases.space, cases.recipes)
        self.triage = Triage(Probe(session, cases.space, accuracy), waivers, self._known)
        self._losses = Losses(session)
        #: How many cases it did not run, because its failures cost too much.
        self.given_up = 0
        self._has_gone_on = False
        self.cross_check = CrossCheck.start(test, plan, against) if against else None
        self._search = ErrorSearch(cases.space, accuracy, bool(capabilities.shape_pool))
        self._build = partial(cases.build, accuracy=accuracy)
        #: A test that runs every case needs none first. It still runs the required ones, so that
        #: it has those in common with a run under any budget.
        self._runs_all = not (self._policy.needs_evidence or self._settings.time_budget)
        last = [one.recipes[0] for one in cases.requirements] if self._runs_all else []
        self.queue = CaseQueue([*cases.recipes, *last])
        #: What a pass needs, and this test has not got.
        self.missing_evidence = list(test.missing_evidence)
        self._allotted, self._budget = Allotment(), Budget()
        #: The required cases that have run, without their arrays.
        self._done: list[tuple[Recipe, Outcome]] = []

    def run(self, budget: Budget, allotted: Allotment) -> str | None:
        """Gives the reason, if it had to stop."""
        self._budget, self._allotted = budget, allotted
        self._session.deadline = allotted.follow_up_ends
        has_required = False
        try:
            self._replay_examples()
            self._run_required()
            has_required = True
            self._losses.forgive()  # those are much alike, so one fault may have stopped them all
            self._choose_queue()
            while self.queue:
                if self._losses.are_too_high:
                    self._give_up()
                else:
                    self._run_batch()
            if self.given_up:
                return self._losses.why_stopped(self.given_up)
            if not self.queue.skipped:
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
        """A gate goes on with the cases that came back in its baseline, but only once."""
        known, left = self._known, len(self.queue)
        goes_on = not (self._has_gone_on or self._losses.holds_too_much)
        self._has_gone_on = True
        self.queue.keep_only(
            lambda recipe: bool(goes_on and known and known.came_back(self.cases.number(recipe)))
        )
        self.given_up += left - len(self.queue)
        self._losses.forgive()

    def _admits(self, case: GeneratedCase) -> bool:
        is_admitted = self.tally.admits(case, self._capabilities)
        if not (is_admitted or why_exempt(case, self._capabilities)):
            self.triage.cases.declined.add(self.cases.number(case.recipe))
        return is_admitted

    def _replay_examples(self) -> None:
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

    def _run_one(self, case: GeneratedCase) -> Outcome | None:
        if not self._admits(case):
            return None
        (outcome,) = self._outcomes([case])
        if self._policy.compiles_at_first_call and not self._done:
            self._allotted = self._budget.refund(outcome.seconds, self._allotted)
            self._session.deadline = self._allotted.follow_up_ends
        self._done.append((case.recipe, replace(outcome, outputs=(), alternatives=())))
        return outcome

    def _is_interpreted(self) -> bool:
        return any(outcome.work for _, outcome in self._done)

    def _choose_queue(self) -> None:
        seconds = self._settings.time_budget
        if seconds or self._is_interpreted() or self._policy.has_only_slow_cases:
            limits = WorkLimits.of(self._settings.level, seconds)
            terms = self._done, limits, self._allotted.cases_end
            self.queue = BudgetQueue(self.cases.space, self.cases.recipes, *terms)

    def _run_batch(self) -> None:
        """Its arrays are freed on return."""
        batch = self.queue.take(self._build, self._admits)
        outcomes = self._outcomes(batch) if batch else []
        self.queue.put_back(batch[len(outcomes) :])
        for case, outcome in zip(batch, outcomes, strict=False):
            self.queue.note(case.recipe, outcome)
            if not outcome.is_too_slow:
                self._follow_up(case, outcome)

    def _outcomes(self, batch: list[GeneratedCase]) -> list[Outcome]:
        rebuilds = [partial(build, self.cases.space, case.recipe) for case in batch]
        return self._session.run_batch(batch, self._losses.timeout, rebuilds)

    def _follow_up(self, case: GeneratedCase, outcome: Outcome) -> Judgement:
        judgement = judge(case, outcome, self._accuracy, case.expected)
        self.tally.add(judgement, case.recipe)
        self._search.add(judgement)
        if self.cross_check:
            self.cross_check.add(judgement)
        has_failed = self.triage.add(self.cases.number(case.recipe), judgement)
        if self._losses.add(judgement, has_failed):
            self.queue.postpone_like(case.recipe)
        return judgement

    def _searched(self, case: GeneratedCase) -> Judgement | None:
        """It depends on the kernel's errors, so it adds nothing to what the test covers."""
        if why_withheld(case, self._capabilities) or time.monotonic() > self._allotted.cases_end:
            return None
        judgement = run_and_judge(self._session, case, self._accuracy, case.expected)
        self.tally.add(judgement)
        self.tally.drawn += judgement.outcome.kind is not OutcomeKind.DECLINED
        self.triage.add(SEARCH, judgement)
        return judgement


def _as_stored(judgement: Judgement, example: Example) -> Judgement:
    """A stored example has been shrunk and confirmed already."""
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
