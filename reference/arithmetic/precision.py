"""The arithmetic that a kernel is allowed to compute in."""

import math
from dataclasses import dataclass

import numpy as np

from opcert.specs.allowances import Allowance
from opcert.specs.dtypes import DTYPES, Array, DType, limits, rounded, spacing

FLOAT32 = DTYPES["float32"]
FLOAT64 = DTYPES["double"]

#: A reference for double needs more digits than double has, which not every platform offers.
CAN_JUDGE_DOUBLE = np.finfo(np.longdouble).nmant > 52


@dataclass(frozen=True)
class Precision:
    """What the bounds assume about a kernel's arithmetic. Every `Real` carries one."""

    #: The narrowest dtype that a step may round into.
    working: DType = FLOAT32
    #: A subnormal intermediate may act as zero.
    flushes: bool = False
    #: No function is allowed more ULP than this, whatever its own budget.
    budget: float = math.inf
    #: The float dtype of the inputs that has the fewest digits.
    storage: DType = FLOAT32
    #: The shortcuts that the user accepts, such as TF32.
    allowances: frozenset[Allowance] = frozenset()

    @property
    def exact(self) -> DType:
        """The dtype that stands in for the real numbers."""
        return np.dtype(np.longdouble) if self.working == FLOAT64 else FLOAT64

    @property
    def u(self) -> float:
        """The unit roundoff: the largest relative error of one rounding."""
        return 2.0 ** -limits(self.working).digits

    @property
    def max(self) -> float:
        """The largest finite number of the working dtype."""
        return limits(self.working).max

    @property
    def tiny(self) -> float:
        """The smallest normal number of the working dtype."""
        return limits(self.working).tiny

    @property
    def underflow(self) -> float:
        """A bound on the absolute error of one step that underflows."""
        return self.tiny if self.flushes else limits(self.working).least

    def ulp(self, values: Array) -> Array:
        """The spacing of the working dtype at each value."""
        return spacing(values, self.working)

    def overflows(self, values: Array) -> Array:
        """Where a finite intermediate may overflow, allowing for four roundings before it."""
        magnitude = np.abs(values)
        return np.asarray((magnitude >= self.max * (1 - 4 * self.u)) & (magnitude < np.inf))

    def outward(self, lo: Array, hi: Array) -> tuple[Array, Array]:
        """Widens an interval, so that it also contains its values after a kernel rounds them."""
        if self.working == FLOAT64:
            # longdouble has rounded once already, so a near-tie of double may lie on either side.
            step = np.finfo(np.longdouble).eps
            lo, hi = lo * (1 - np.copysign(step, lo)), hi * (1 + np.copysign(step, hi))
        # A value may reach a narrower dtype by way of float32.
        dtypes = [self.working] if self.working.itemsize >= 4 else [FLOAT32, self.working]
        for dtype in dtypes:
            lo = np.minimum(lo, rounded(np.asarray(lo), dtype).astype(self.exact))
            hi = np.maximum(hi, rounded(np.asarray(hi), dtype).astype(self.exact))
        return lo, hi
