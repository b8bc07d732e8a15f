"""Judging one call that a user's own test made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opcert.backends.outcome import Ending, Outcome
from opcert.backends.session.calling import as_arrays
from opcert.conformance.judging.judge import judge
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.evaluation import counts_of
from opcert.reports.text.failure import failure_text
from opcert.specs.call import Call, Case
from opcert.specs.dtypes import checked_name


def complaint(call: Call, outputs: Any, profile: str, flushes: Sequence[str]) -> str:
    """What is wrong with the outputs, or nothing."""
    inputs = tuple(None if x is None else np.asarray(x, order="C") for x in call.inputs)
    case = Case(replace(call, inputs=inputs), (None,) * len(inputs), counts_of(call))
    accuracy = Accuracy(Profile(profile), flushes=frozenset(map(checked_name, flushes)))
    arrays = tuple(np.asarray(output, order="C") for output in as_arrays(outputs))
    findings = judge(case, Outcome(Ending.RETURNED, arrays), accuracy).findings
    return "\n".join(failure_text(finding.failure()) for finding in findings)
