"""Running a plan of one backend in this process."""

from contextlib import closing

from opcert.conformance.engine.budget import Budget
from opcert.conformance.engine.run_test import Interrupted, close_backend, run_test
from opcert.conformance.planning.plan import Plan
from opcert.conformance.planning.sessions import start_session
from opcert.conformance.plugin.constants import without_local_constants
from opcert.conformance.plugin.report_builder import ReportBuilder


def run_plan(plan: Plan, builder: ReportBuilder) -> None:
    ((name, target),), settings = plan.backends.items(), plan.settings
    session = start_session(settings, plan.folder, target, name, next(iter(settings.device), None))
    with closing(session), without_local_constants():
        tests, budget = [test for test in plan.tests if not test.untestable], Budget()
        for k, test in enumerate(tests):
            budget.tests_left = len(tests) - k
            try:
                builder.add(run_test(test, plan, session, budget=budget))
            except Interrupted as interrupted:
                if interrupted.so_far.result.failures:
                    builder.add(interrupted.so_far)
                raise
        if closed := close_backend(session, plan):
            builder.add(closed)
