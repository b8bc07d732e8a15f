"""A plan as a report records it, in two records.

`Terms` are the settings that decide what is certified, on which all the shards of a run must agree.
`Run` has the facts of this one run, such as its command and when it started.
"""

import os
import platform
from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version

from opcert.conformance.planning.plan import Plan, Test
from opcert.reports.records import Run, Selection, Terms


def terms_of(plan: Plan, deselected: Sequence[Test] = ()) -> Terms:
    """The terms of a plan. `deselected` are the tests that pytest dropped, as for -k."""
    settings = plan.settings
    # An entry for each test that was not selected. They are then counted by operator and dtype.
    entries = plan.left_out * len(plan.backends)
    if not settings.shard:  # each shard sees only its own share of what -k leaves out
        entries += [test.entry for test in deselected]
    left_out: dict[str, dict[str, int]] = {}
    for (op, dtype), count in Counter((e.op, plan.source.dtype_of(e)) for e in entries).items():
        left_out.setdefault(op, {})[dtype] = count
    dtypes = plan.source.dtype_filter(settings)
    return Terms(
        opcert_version=_version("opcert"),
        level=plan.level,
        profile=str(settings.profile),
        seed=settings.seed,
        specs=plan.specs,
        operators=plan.operators,
        selection=Selection(settings.op, dtypes, settings.chip, plan.keyword, left_out),
        waivers=tuple(plan.waiver_records),
        overrides=tuple(override.text() for override in settings.override),
        options=settings.option,
        max_elements=settings.max_elements,
        timeout=settings.timeout,
        in_process=settings.in_process,
        require_all=settings.require_all,
        against=settings.against,
        broken_specs=plan.broken_specs,
        reference=settings.reference,
        fail_on=settings.fail_on,
    )


def run_of(plan: Plan) -> Run:
    """The record of a run that starts now."""
    libraries = {name: _version(name) for name in ("numpy", "ml_dtypes", "hypothesis")}
    return Run(
        started=datetime.now(UTC).isoformat(timespec="seconds"),
        seconds=0,
        finished=False,
        command=plan.command,
        out=str(plan.settings.out),
        shard=plan.settings.shard,
        environment={"python": platform.python_version(), **libraries},
        # The way from the output folder back to the folder in which the command was run.
        folder=os.path.relpath(plan.folder, os.path.realpath(plan.folder / plan.settings.out)),
    )


_version = cache(version)
