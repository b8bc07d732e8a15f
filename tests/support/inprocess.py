"""Running one test on a backend in this process, without pytest's suite around it."""

from contextlib import closing
from pathlib import Path

from opcert.conformance.engine.run_test import run_test
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.planning.sessions import start_session
from opcert.conformance.settings.loading import checked_settings
from opcert.reference.catalogue import catalogue
from opcert.reference.registry import main_dtype
from opcert.specs import load_entries


def entry_for(op, dtype):
    """The first bundled or catalogue entry of this operator with this main dtype."""
    entries = [variant for entry in load_entries() for variant in entry.variants()]
    return next(e for e in (*entries, *catalogue().entries) if (e.op, main_dtype(e)) == (op, dtype))


def result_on(target, entry, level="smoke", **options):
    """The Result of one test, with no waivers. `options` go to the backend."""
    plan = Plan(checked_settings(level=level, option=options, in_process=True), Path.cwd())
    with closing(start_session(plan.settings, plan.folder, target, "test")) as session:
        return run_test(Test("test", 0, "test", entry, "test"), plan, session).result
