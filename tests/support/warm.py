"""What each command's process is forked from, so that a test pays only for its own work."""

import gc
from importlib import import_module

from sample_reports import report, result

from opcert.conformance.settings.loading import checked_settings
from opcert.reports.formats import json_report
from opcert.reports.formats.html import page
from opcert.specs import load_entries
from opcert.strategies.effort import Level
from opcert.strategies.levels import recipes_for
from opcert.strategies.valid.space import Space

for name in ("cli", "cli.executing", "plugin.pool", "plugin.reporting", "planning.sweep"):
    import_module(f"opcert.conformance.{name}")
for name in ("xdist.plugin", "numpy.ma", "pdb", "opcert.backends.numpy"):
    import_module(name)
checked_settings()
page.render(report(result("failed")))
json_report.render(report(result()))
# At its first draw, Hypothesis parses the source of every local module, for its constants.
recipes_for(Space(load_entries()[0]), Level.SMOKE)
gc.freeze()
