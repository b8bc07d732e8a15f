"""The gradient of a softmax, also as flash attention computes it."""

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.reductions import total, total_of_exact_products
from opcert.reference.primitives.softmax import MOST_ERROR_OF_MAXIMUM, softmax_gradient
from opcert.reference.tracing.graph import CONTRACTIONS, SCORING, SOFTMAXES, Node
from opcert.reference.tracing.rules.step import Step, axes_of, rule, stored
from opcert.reference.tracing.sources import Ancestor, ancestors
from opcert.specs.dtypes import Array, limits


@rule("_softmax_backward_data")
def softmax(step: Step, grad: Node, output: Node, dim: int, input_dtype: object) -> Real:
    """The gradient of y = softmax(x): y·(dy - s) or y·dy - y·s, where s = Σ y·dy."""
    dy, y, axes = step.real(grad), step.real(output), axes_of(dim, grad)
    if step.is_alone:
        return softmax_gradient(y, dy, total_of_exact_products(y, dy, axes))
    # 0·∞ is open, as anywhere in a gradient. Here the ∞ comes from the logarithm of a y of 0.
    s = total((y * dy).open_where((y.value == 0) & np.isinf(dy.value)), axes)
    # If dy comes straight from a matrix product, this is the backward pass of attention.
    products = (
        ancestor
        for ancestor in ancestors(grad)
        if ancestor.node.op in ("mm", "bmm") and ancestor.is_copy
    )
    product = next(products, None)
    if product is None:
        return softmax_gradient(y, dy, s)
    s = s.within(lambda error: error, _through_the_output(step, product, y.value, axes))
    # Flash attention rounds the result into the inputs' dtype, for the products that follow.
    dx = stored(softmax_gradient(y, dy, s), step.precision.storage)
    return dx.open_where(_may_skip_nonfinite(step, output, dy))


def _through_the_output(step: Step, product: Ancestor, y: Array, axes: tuple[int, ...]) -> Array:
    """The extra error of s = Σ y·dy when it is computed as flash attention computes it.

    O = y·V is attention's output and dO is its gradient, so `product` is dy = dO·Vᵀ. Flash
    attention computes s as Σ dO·O, from the O that it has stored. That is the same double sum in
    the other order, with one rounding into the inputs' dtype.

    The error is infinite, which leaves the row open, if that sum may overflow with weights of 1. A
    running softmax has such weights before it divides by their sum.
    """
    precision, storage = step.precision, limits(step.precision.storage)
    do, v = (np.abs(step.real(operand).value) for operand in product.node.operands)
    terms = do.shape[-1] + np.prod([y.shape[axis] for axis in axes])
    # One rounding into the inputs' dtype, and two for each term of the two sums.
    relative = 2.0**-storage.digits + 2 * (terms + 1) * precision.u
    lost = max(storage.least, terms * precision.underflow)
    places = product.places()
    # `places` rearranges each product into the shape of dy.
    errors = np.matmul(do, v * relative + lost).ravel()[places]
    sizes = np.matmul(do.clip(1), v * np.exp(MOST_ERROR_OF_MAXIMUM)).ravel()[places]
    fits = sizes.sum(axes, keepdims=True) < precision.max
    return np.where(fits, (y * errors).sum(axes, keepdims=True), np.inf)


def _may_skip_nonfinite(step: Step, output: Node, dy: Real) -> bool:
    """Whether dy, y or the scores contain any NaN or ∞.

    One kernel may multiply it by a weight of 0, in this step or a later one, and another may skip
    that weight. So the whole result is then open.
    """
    softmax = output.comes_from(SOFTMAXES)
    scores = softmax.first.comes_from(CONTRACTIONS, SCORING) if softmax else None
    factors = [dy, step.real(output)]
    if scores:
        factors.append(step.real(scores))
    return not all(np.isfinite(factor.value).all() for factor in factors)
