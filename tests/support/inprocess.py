"""Running one test on a backend in this process, without pytest's suite around it."""

from contextlib import closing
from functools import cache
from pathlib import Path

from opcert.conformance.engine.run_test import run_test
from opcert.conformance.planning.plan import Plan, Test
from opcert.conformance.settings.loading import checked_settings
from opcert.conformance.settings.waivers import Waiver
from opcert.conformance.sources.spec_files import SpecFiles
from opcert.reference.catalogue import catalogue
from opcert.specs import load_entries

main_dtype = SpecFiles().dtype_of


@cache
def entry_for(op, dtype):
    """The first bundled or catalogue entry of this operator with this main dtype."""
    entries = [variant for entry in load_entries() for variant in entry.variants()]
    return next(e for e in (*entries, *catalogue().entries) if (e.op, main_dtype(e)) == (op, dtype))


def result_on(backend, entry, level="smoke", waivers=(), seed=0, max_elements=None, **options):
    """The Result of one test. `backend` is a target or a class, and `options` go to it."""
    if isinstance(backend, type):
        globals()[backend.__name__], backend = backend, f"{__name__}:{backend.__name__}"
    chosen = {"level": level, "seed": seed, "max_elements": max_elements, "option": options}
    plan = Plan(checked_settings(**chosen, in_process=not backend.startswith("exec:")), Path.cwd())
    tables = {f"w[{i}]": Waiver(reason="known", **table) for i, table in enumerate(waivers)}
    with closing(plan.sessions.start(backend, "test")) as session:
        test = Test("test", 0, "test", entry, "test", waivers=tables)
        return run_test(test, plan, session).result
