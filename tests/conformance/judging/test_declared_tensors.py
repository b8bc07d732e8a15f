"""Index inputs, optional tensors and outputs in place, on an operator that has all three."""

from typing import ClassVar

import numpy as np
import pytest
from inprocess import result_on
from marking import declared, entry  # noqa: F401

from opcert.backends import Backend


class Right(Backend):
    strided = True
    seen: ClassVar = set()

    def run(self, call):
        x, index, bias = call.inputs
        assert call.in_place == {0: 0} and (bias is None) == (call.entry.inputs[2] is None)
        n = x.shape[1]
        marks = {"absent": bias is None, "present": bias is not None, "first": -n in index}
        marks |= {"last": n - 1 in index, "past 2^16": abs(index).max() >= 1 << 16}
        marks["all alike"] = n > 9 < index.size and len(set(index)) == 1
        self.seen |= {name for name, holds in marks.items() if holds}
        picked = x[np.arange(len(x)), self.index(index)]
        with np.errstate(all="ignore"):
            x += self.addend(picked, bias)
        return [x, picked][: len(call.outputs)]

    def index(self, index):
        return index

    def addend(self, picked, bias):
        return picked[:, None] if bias is None else bias


class NoNegativeIndex(Right):
    def index(self, index):
        return index.clip(0)


class ZeroIfAbsent(Right):
    def addend(self, picked, bias):
        return 0 if bias is None else bias


class ChangesBias(Right):
    def run(self, call):
        outputs = super().run(call)
        if call.inputs[2] is not None:
            call.inputs[2][0] = 7
        return outputs


def test_a_right_kernel_passes_and_sees_every_kind_of_call():
    Right.seen.clear()
    assert result_on(Right, entry(), level="standard").status == "passed"
    assert Right.seen == {"absent", "present", "first", "last", "past 2^16", "all alike"}


def test_a_required_tensor_is_never_left_out():
    assert result_on(ZeroIfAbsent, entry(optional=False)).status == "passed"


@pytest.mark.sampled
@pytest.mark.parametrize(
    ("backend", "kind"),
    [(NoNegativeIndex, "value"), (ZeroIfAbsent, "value"), (ChangesBias, "input_changed")],
)
def test_a_wrong_kernel_fails(backend, kind):
    assert {failure.kind for failure in result_on(backend, entry()).failures} == {kind}
