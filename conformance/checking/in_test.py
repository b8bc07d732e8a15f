"""`check_kernel`: a check whose kernel and reference are objects of this process."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from hypothesis import control

from opcert.conformance.checking.run import run_plan
from opcert.conformance.checking.shared_folder import SharedFolder
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.functions import (
    Function,
    callable_of,
    name_of_function,
    outside_inference_mode,
)
from opcert.conformance.planning.plan import make_plan
from opcert.conformance.plugin.report_builder import ReportBuilder
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.settings.options import Settings
from opcert.reference.registry import use_traced
from opcert.reports.formats import answer, html
from opcert.reports.records import Report
from opcert.reports.verdicts import Exit, exit_status
from opcert.specs.errors import InputError


def what_is_wrong(
    kernel: Function,
    reference: Function,
    inputs: str | Sequence[Any],
    limits: str,
    given: Mapping[str, Any],
) -> str | None:
    """`given` are the settings, by name."""
    shared = SharedFolder(kernel, reference, inputs, limits, given) if given["out"] else None
    try:
        if shared:
            shared.begin()
        with outside_inference_mode(), _outside_hypothesis():
            plan = make_plan(_settings(kernel, reference, inputs, limits, given), Path.cwd())
            run_plan(plan, builder := ReportBuilder(plan))
        report = builder.report(ended=True)
    except InputError as error:
        raise error.with_traceback(None) from error.__cause__  # its message says it all
    finally:
        use_traced(None)
    last_line = _written(report, shared) if shared else ""
    if (status := exit_status(report)) is Exit.USAGE:
        raise InputError(f"the kernel {report.backends[0].error}")
    text = answer.render(report, False, builder.write_error) + last_line
    if status is not Exit.OK:
        return text
    if any(result.skipped_cases or result.failures for result in report.results):
        warnings.warn(text, stacklevel=3)
    return None


def _written(report: Report, shared: SharedFolder) -> str:
    """Gives a line that says where. A full disk must not hide what the check found."""
    try:
        return f"\nReport: {shared.write(report) / html.NAME}"
    except InputError as error:
        return f"\nERROR: {error}"


def _outside_hypothesis() -> AbstractContextManager[None]:
    """The test may be one of Hypothesis's, which refuses to be nested. The name is private."""
    context = getattr(control, "_current_build_context", None)
    return context.with_value(None) if context else nullcontext()


def _settings(
    kernel: Function,
    reference: Function,
    inputs: str | Sequence[Any],
    limits: str,
    given: Mapping[str, Any],
) -> Settings:
    examples = None
    if not isinstance(inputs, str):
        examples = inputs if isinstance(inputs, list | tuple) else [inputs]
    text = "; ".join(filter(None, [inputs if isinstance(inputs, str) else "", limits]))
    dtypes = given["dtype"] if isinstance(given["dtype"], list | tuple) else [given["dtype"]]
    places = (x.device for x in examples or () if hasattr(x, "device"))
    device = given["device"] or next(places, None)
    flags = {
        "backend": name_of_function(kernel),
        "reference": name_of_function(reference),
        "inputs": text,
        "dtype": [str(dtype) for dtype in dtypes if dtype],
        "device": device and str(device),
        "in_process": True,
    }
    settings = load_settings({**given, **flags}, Path.cwd(), searching=False)
    terms = next(iter(settings.dtype), None), settings.backward, None, Path.cwd()
    pair = Declaration(reference, text, examples, *terms, callable_of(kernel, "the kernel"))
    return replace(settings, pair=pair)
