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
    """Runs the check. Gives the text of the error to raise, or None after a pass.

    The arguments are those of `check_kernel`, and `given` has its other keywords by name.
    """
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
    # It passed, but a budget skipped cases, or it has failures that are milder than `fail_on`.
    if any(result.skipped_cases or result.failures for result in report.results):
        warnings.warn(text, stacklevel=3)  # at the line that called `check_kernel`
    return None


def _written(report: Report, shared: SharedFolder) -> str:
    """Writes the report, and gives a line that says where it is, or why writing failed.

    It does not raise, since a full disk must not hide a fault of the kernel.
    """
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
    """The plan of the check: what `opcert check --in-process` would make of these arguments."""
    # `inputs` is either text as for --inputs, or the example arguments of one call.
    if isinstance(inputs, str):
        examples, text = None, "; ".join(filter(None, [inputs, limits]))
    else:
        examples, text = _as_sequence(inputs), limits
    dtypes = _as_sequence(given["dtype"])
    devices_of_examples = (x.device for x in examples or () if hasattr(x, "device"))
    device = given["device"] or next(devices_of_examples, None)
    flags = {
        "backend": name_of_function(kernel),
        "reference": name_of_function(reference),
        "inputs": text,
        "dtype": [str(dtype) for dtype in dtypes if dtype],
        "device": str(device) if device else None,
        "in_process": True,
    }
    settings = load_settings({**given, **flags}, Path.cwd(), searching=False)
    # A pair is a kernel with its reference. Here both are objects, and not names to import.
    pair = Declaration(
        reference,
        text,
        examples=examples,
        dtype=next(iter(settings.dtype), None),
        backward=settings.backward,
        max_elements=None,
        folder=Path.cwd(),
        given_kernel=callable_of(kernel, "the kernel"),
    )
    return make_plan(settings, Path.cwd(), source=PairSource(pair))


def _as_sequence(value: Any) -> Sequence[Any]:
    return value if isinstance(value, list | tuple) else [value]
