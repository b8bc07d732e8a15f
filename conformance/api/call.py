"""Judging one call that a user's own test made."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.session.calling import as_arrays
from opcert.conformance.judging.judge import judge
from opcert.reference.acceptance.profiles import Accuracy, Profile
from opcert.reference.definition import with_operator
from opcert.reference.registry import operators
from opcert.reports.text.failure import failure_text
from opcert.specs.allowances import checked_allowances
from opcert.specs.call import Call, Case
from opcert.specs.dtypes import checked_name


def what_is_wrong(
    call: Call, outputs: Any, profile: str, flushes: Sequence[str], allow: Sequence[str] = ()
) -> str:
    """A description of each failure, or an empty string if the outputs are right.

    `flushes` are the dtypes whose subnormals the kernel flushes to zero, and `allow` the
    allowances.
    """
    inputs = tuple(None if x is None else np.asarray(x, order="C") for x in call.inputs)
    case = with_operator(Case.of(replace(call, inputs=inputs)), operators()[call.op])
    accuracy = Accuracy(Profile(profile))
    accuracy = accuracy.allowing(checked_allowances(allow), map(checked_name, flushes))
    arrays = tuple(np.asarray(output, order="C") for output in as_arrays(outputs))
    findings = judge(case, Outcome(OutcomeKind.RETURNED, arrays), accuracy).findings
    return "\n".join(failure_text(finding.failure()) for finding in findings)
