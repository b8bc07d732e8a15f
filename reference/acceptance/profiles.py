"""Profiles: the named answers to "how accurate must a kernel be?".

standard         bounds derived from the operator's steps, each rounded to float32 (or double)
relaxed          the same, but the steps may round to the entry's 16-bit dtype
torch            the default tolerances of torch.testing.assert_close
cann, cann-mere  two tolerances that Huawei publishes for CANN, its NPU toolkit

A *rule* is a tolerance (rules.py). The last three profiles have one for each usual float dtype.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cache

from opcert.reference.acceptance.rules import MeanRelative, Mixed, Rule, Tolerance
from opcert.reference.arithmetic.precision import FLOAT32, FLOAT64, Precision
from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES, DType, is_float, limits, name_of
from opcert.specs.entry import Entry


class Profile(StrEnum):
    STANDARD = "standard"
    RELAXED = "relaxed"
    TORCH = "torch"
    CANN = "cann"
    CANN_MERE = "cann-mere"


#: The tolerances that others have published, by profile and output dtype.
_PUBLISHED: dict[Profile, dict[str, Rule]] = {
    # torch/testing/_comparison.py
    Profile.TORCH: {
        "float16": Tolerance(rtol=1e-3, atol=1e-5),
        "bfloat16": Tolerance(rtol=1.6e-2, atol=1e-5),
        "float32": Tolerance(rtol=1.3e-6, atol=1e-5),
        "double": Tolerance(rtol=1e-7, atol=1e-7),
    },
    # rules.py names the source of each of these two.
    Profile.CANN: {
        "float16": Mixed(2**-10, floor=0.1),
        "bfloat16": Mixed(2**-7, floor=0.1),
        "float32": Mixed(2**-13, floor=0.01),
    },
    Profile.CANN_MERE: {
        "float16": MeanRelative(2**-10),
        "bfloat16": MeanRelative(2**-7),
        "float32": MeanRelative(2**-13),
    },
}

#: Under a published rule, an element is accepted if it meets the rule or lies within the derived
#: bounds. There, the bounds should excuse only rounding that no float32 kernel can avoid. So they
#: allow a function such as exp at most this many ULP. Each rule allows over 10 ULP of float32.
_BUDGET_UNDER_A_RULE = 3


@dataclass(frozen=True)
class Accuracy:
    """All that decides which outputs are accepted, apart from the operator."""

    profile: Profile = Profile.STANDARD
    #: A user's own rule, which takes the profile's place.
    tolerance: Tolerance | None = None
    #: The dtypes whose subnormals the backend says that it flushes.
    flushes: frozenset[str] = frozenset()
    allowances: frozenset[Allowance] = frozenset()

    def allowing(self, allowances: Iterable[Allowance], flushes: Iterable[str] = ()) -> "Accuracy":
        """With these allowances too, and for a backend that also flushes these dtypes."""
        allowed = self.allowances.union(allowances)
        if Allowance.FLUSHED_SUBNORMALS in allowed:
            flushes = [name for name, dtype in DTYPES.items() if is_float(dtype)]
        return replace(self, flushes=self.flushes.union(flushes), allowances=allowed)

    def under(self, profile: Profile) -> "Accuracy":
        """With another profile in place of its own rule."""
        return replace(self, profile=profile, tolerance=None)

    def rule(self, dtype: DType) -> Rule | None:
        """The rule for outputs of this dtype, or None if their bounds are derived."""
        return self.tolerance or _PUBLISHED.get(self.profile, {}).get(name_of(dtype))

    def precision(self, entry: Entry) -> Precision:
        """The arithmetic that a kernel for this entry is taken to use, when bounds are derived."""
        return _precision(self, entry.dtypes, entry.input_dtypes)


@cache
def _precision(accuracy: Accuracy, dtypes: tuple[str, ...], inputs: tuple[str, ...]) -> Precision:
    """`Accuracy.precision`, cached. `dtypes` are all the entry's, and `inputs` its inputs'."""
    floats = [DTYPES[name] for name in dtypes if is_float(DTYPES[name])]
    working = FLOAT64 if FLOAT64 in floats else FLOAT32
    if accuracy.profile is Profile.RELAXED:
        # 8-bit floats are only for storage, so no step is taken to round to one.
        working = _narrowest([dtype for dtype in floats if dtype.itemsize > 1], working)
    flushes = not accuracy.flushes.isdisjoint(dtypes)
    budget = _BUDGET_UNDER_A_RULE if accuracy.profile in _PUBLISHED else math.inf
    storage = _narrowest([DTYPES[name] for name in inputs if is_float(DTYPES[name])], working)
    return Precision(working, flushes, budget, storage, accuracy.allowances)


def _narrowest(dtypes: list[DType], default: DType) -> DType:
    """The float dtype with the fewest digits, or `default` if the list is empty."""
    return min(dtypes, key=lambda dtype: limits(dtype).digits, default=default)
