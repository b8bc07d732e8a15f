"""`check_kernel`: a check whose kernel and reference are objects of this process."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from opcert.conformance.api.shared_folder import SharedFolder
from opcert.conformance.engine.worker import run_here
from opcert.conformance.pairs.calling.functions import (
    Function,
    callable_of,
    name_of_function,
    outside_inference_mode,
)
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.planning.plan import Plan, make_plan
from opcert.conformance.recording.builder import Conclusion, ReportBuilder
from opcert.conformance.settings.loading import load_settings
from opcert.conformance.sources.pair import PairSource
from opcert.reports.formats import html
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
        with outside_inference_mode():
            builder = ReportBuilder(_plan(kernel, reference, inputs, limits, given))
            for event in run_here(builder.plan):
                builder.handle(event)
    except InputError as error:
        raise error.with_traceback(None) from error.__cause__  # its message says it all
    report = builder.report(ended=True)
    last_line = _written(report, shared) if shared else ""
    text = Conclusion(report, builder.write_error).answer(has_page=False) + last_line
    if exit_status(report) is not Exit.OK:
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


def _plan(
    kernel: Function,
    reference: Function,
    inputs: str | Sequence[Any],
    limits: str,
    given: Mapping[str, Any],
) -> Plan:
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
    pair = Declaration(
        reference,
        text,
        given=examples,
        dtype=next(iter(settings.dtype), None),
        backward=settings.backward,
        largest=None,
        folder=Path.cwd(),
        given_kernel=callable_of(kernel, "the kernel"),
    )
    return make_plan(settings, Path.cwd(), source=PairSource(pair))
