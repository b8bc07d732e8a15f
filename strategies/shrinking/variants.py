"""A case again, with other values. What a kernel makes of it shows which values a fault needs.

Grading runs these variants as its *controls*. For example, if a case passes without its NaNs, then
the fault needs a NaN. A large case may repeat a small one. Only that small one, the case's
`first_periods`, is changed.
"""

from collections.abc import Callable, Collection, Mapping
from math import prod

import numpy as np

from opcert.reference.acceptance.profiles import Accuracy
from opcert.reference.domain.forms import Values
from opcert.specs.call import Case
from opcert.specs.dtypes import DTYPES, Array, DType, Kind, Shape, bits, is_float, kind_of, limits
from opcert.strategies.arrays.build import GeneratedCase, with_first_periods
from opcert.strategies.arrays.places import Place
from opcert.strategies.arrays.values import ValueMaker
from opcert.strategies.shrinking.cuts import cut_to_positions
from opcert.strategies.valid.space import Space

#: Gives a mask of some of an array's values, such as its NaNs.
Marker = Callable[[Array], Array]

#: A narrow float within a factor of 16 of its dtype's largest is huge, as is an integer within 4.
_NEAR_FLOAT, _NEAR_INTEGER = 16, 4
#: A float dtype whose largest value exceeds this is wide, as bfloat16 and float32 are.
_WIDE = 2.0**64
#: For each input in turn, the bits of an index that decide the sign of its balanced values. Any two
#: masks differ within every four bits, so the product of two inputs sums to about 0 too.
_SIGN_BITS = 0xFFFFFFFF, 0x55555555, 0x33333333, 0x99999999
#: About this many terms of a long sum are doubled. Their random signs add up to about √256 = 16,
#: and bfloat16 has every integer up to 256.
_DOUBLED_TERMS = 256
#: In a short sum, at most this fraction of the terms is doubled.
_MOST_DOUBLED_SHARE = 0.25


def is_nan(x: Array) -> Array:
    return np.asarray(x != x)


def is_infinite(x: Array) -> Array:
    return np.asarray(np.isinf(x))


def is_huge(x: Array) -> Array:
    """Marks finite values near overflow. No integer of 8 or 16 bits counts as huge."""
    if is_float(x.dtype):
        _, greatest = ordinary_range(x.dtype)
        return np.asarray(np.isfinite(x) & (abs(x.astype(float)) > greatest))
    if kind_of(x.dtype) is Kind.INTEGER and x.itemsize >= 4:
        return np.asarray(abs(x.astype(float)) > np.iinfo(x.dtype).max / _NEAR_INTEGER)
    return np.zeros(x.shape, bool)


def is_tiny(x: Array) -> Array:
    """Marks values near underflow, and -0."""
    if not is_float(x.dtype):
        return np.zeros(x.shape, bool)
    is_plain_zero = (x == 0) & ~np.signbit(x)
    least, _ = ordinary_range(x.dtype)
    return np.asarray((abs(x.astype(float)) < least) & ~is_plain_zero)


def ordinary_range(dtype: DType) -> tuple[float, float]:
    """The least and the greatest magnitude that is neither tiny nor huge.

    In a wide dtype these are the values whose squares are normal: about 1e-19 to 2e19 in float32.
    """
    info = limits(dtype)
    if info.max > _WIDE:
        return info.tiny**0.5, info.max**0.5
    return info.tiny, info.max / _NEAR_FLOAT


class Variants:
    """Makes valid cases that have the shapes, layouts and attributes of a given one."""

    def __init__(self, case: GeneratedCase, space: Space, accuracy: Accuracy) -> None:
        self._case = case
        self._space = space
        self._accuracy = accuracy
        #: The float tensors. Scalars keep their values, since a kernel may choose its path by them.
        self._tensors = {
            (position, item): x
            for (position, item), x in sorted(case.first_periods.items())
            if position in space.data and is_float(x.dtype)
        }

    def without(self, markers: Collection[Marker]) -> GeneratedCase:
        """The case with an ordinary value in place of each marked one."""
        arrays = self._case.first_periods
        return self._with({place: _replaced(x, markers) for place, x in arrays.items()})

    def ordinary(self) -> GeneratedCase:
        """The case with random floats from -5 to 5, on which most formulas are well-behaved."""
        rng = np.random.default_rng(0)

        def like(x: Array) -> Array:
            return ValueMaker(rng, x.dtype).make(Values.ORDINARY, x.size).reshape(x.shape)

        return self._with({place: like(x) for place, x in self._tensors.items()})

    def shortened(self) -> GeneratedCase:
        """The case with its floats truncated to bfloat16's digits, and so exact in TF32."""

        def cut(x: Array) -> Array:
            spare = max(limits(x.dtype).digits - limits(DTYPES["bfloat16"]).digits, 0)
            truncated = np.asarray((bits(x) >> spare) << spare).view(x.dtype)
            return np.where(np.isnan(x), x, truncated)

        return self._with({place: cut(x) for place, x in self._tensors.items()})

    def balanced(self, longest: int | None = None) -> GeneratedCase:
        """The case with small integers, whose sums are exact in the narrowest arithmetic.

        Nearly all are 1 or -1, by the parity of some bits of the index: 1, -1, -1, 1, -1, 1, 1, -1.
        So consecutive terms add up to about 0, and so do terms that are a power of two apart, as in
        a vector lane. Every partial sum then stays small.

        But a skipped tile would add up to 0 too, and not show. So in the first tensor, a few random
        terms are doubled.

        With `longest`, the case is first cut to axes of that length, if the entry admits that.
        """
        if longest:
            kept = [np.arange(min(size, longest)) for size in self._case.recipe.shape]
            cut = cut_to_positions(self._space, self._accuracy, self._case, kept, flatten=False)
            return Variants(cut, self._space, self._accuracy).balanced()
        arrays = {}
        for number, (place, x) in enumerate(self._tensors.items()):
            values = _walsh_signs(x.shape, _SIGN_BITS[number % len(_SIGN_BITS)])
            if number == 0 and x.ndim and x.size:
                share = min(_DOUBLED_TERMS / most_terms(self._case), _MOST_DOUBLED_SHARE)
                doubled = np.random.default_rng(0).random(x.shape) < share
                # Double the last slice of the longest axis too, so that a skipped tail shows.
                np.moveaxis(doubled, np.argmax(x.shape), 0)[-1] = True
                values[doubled] *= 2
            arrays[place] = values.astype(x.dtype)
        return self._with(arrays)

    def _with(self, arrays: Mapping[Place, Array]) -> GeneratedCase:
        """The case with these arrays in place of some of its own."""
        return with_first_periods(self._space, self._case, arrays, self._accuracy)


def most_terms(case: Case) -> int:
    """About how many terms the longest sum of a case may have.

    It is the longest axis, or the number of input elements for each output element if that is more.
    """
    longest_axis = max(max(shape, default=1) for shape in case.shapes)
    least_output = min(prod(output.shape) for output in case.call.outputs)
    return max(longest_axis, case.elements // max(least_output, 1), 1)


def _replaced(x: Array, markers: Collection[Marker]) -> Array:
    """The array with each marked value made ordinary.

    A value keeps its sign and its leading digits, so that equal ones stay equal.
    """
    marks = np.logical_or.reduce([marker(x) for marker in markers])
    if not marks.any():
        return x
    result = x.copy()
    if kind_of(x.dtype) is Kind.INTEGER:
        result[marks] //= 2 * _NEAR_INTEGER
    elif kind_of(x.dtype) is Kind.COMPLEX:
        result[marks] = 1
    else:
        finite = np.nan_to_num(x[marks].astype(float), nan=1.25, posinf=1.5, neginf=-1.5)
        significands = 2 * np.frexp(finite)[0]  # from 1 to 2 in magnitude
        result[marks] = np.where(finite == 0, 0, significands)
    return result


def _walsh_signs(shape: Shape, sign_bits: int) -> Array:
    """-1 where an odd number of these bits are set in an element's indices, and 1 elsewhere."""
    signs = np.ones(shape, np.int8)
    for index in np.indices(shape, sparse=True):
        signs *= np.where(np.bitwise_count(index & sign_bits) % 2, np.int8(-1), np.int8(1))
    return signs
