"""The gradients of layer, group and batch norm, built on `norm_gradients` for layer norm.

The forward pass is y = (x - centre)·rstd·gamma + beta, where `centre` is the mean and rstd is 1 /
(the standard deviation). Each rule has three results: the gradients of x, gamma and beta.
"""

from collections.abc import Callable
from math import prod
from typing import Any, NamedTuple

import numpy as np

from opcert.reference.arithmetic.real import Real
from opcert.reference.primitives.elementwise import product
from opcert.reference.primitives.norms import inverse_root, norm_gradients
from opcert.reference.primitives.reductions import total
from opcert.reference.tracing.graph import Node
from opcert.reference.tracing.rules.step import Step, rule
from opcert.specs.dtypes import Array, Shape

#: The position of the gradient of beta, after those of the input and of gamma.
_OF_BETA = 2
#: The axes of the operands in `_Norm`.
_BATCH, _GROUP, _CHANNEL, _POSITION = range(4)


class _Norm(NamedTuple):
    """The operands of a group norm's gradient.

    All have the axes (batch, group, channel of the group, position), and broadcast.
    """

    dy: Real
    x: Real
    centre: Real
    rstd: Real
    gamma: Real

    def of_input(self) -> Real:
        """The gradient of x, whose statistics were taken over the last two axes."""
        rows = *self.x.shape[:2], prod(self.x.shape[2:])
        # `norm_gradients` takes one gamma for all rows, but here each group has its own. So it is
        # given a constant `most`, a power of two above every |gamma|, and dy is multiplied by gamma
        # / most. The product dy·gamma is then unchanged.
        _, exponent = np.frexp(_finite_magnitudes(self.gamma).max(initial=1))
        most = np.exp2(float(exponent))
        dy = self.dy * (self.gamma / most)
        gamma = self.x.lift(np.full(rows[2], most))
        rstd, centre = (part.reshape(*rows[:2], 1) for part in (self.rstd, self.centre))
        dx, _ = norm_gradients(dy.reshape(rows), self.x.reshape(rows), rstd, centre, gamma)
        return dx.reshape(self.x.shape).open_where(self._may_overflow((_CHANNEL, _POSITION)))

    def of_gamma(self, axes: tuple[int, ...]) -> Real:
        """The gradient of gamma: Σ dy·(x - centre)·rstd over these axes."""
        # The centre gets 4 roundings, as in `norm_gradients`. Over the n positions, a kernel may
        # also compute Σ dy·x - centre·Σ dy. Each of those sums adds n, since their errors do not
        # cancel.
        centre = self.centre.within_roundings(4 + 2 * self.x.shape[_POSITION])
        y: Real = total(product(self.dy, self.x - centre, self.rstd.within_roundings(2)), axes)
        return y.open_where(self._may_overflow(axes))

    def _may_overflow(self, axes: tuple[int, ...]) -> Array:
        """Whether Σ dy·x or centre·Σ dy may overflow, before or after it is scaled by rstd."""
        x, centre, rstd = (_finite_magnitudes(part) for part in (self.x, self.centre, self.rstd))
        sizes = np.nan_to_num(np.abs(self.dy.value), posinf=np.inf).clip(1)
        terms = sizes * (x + centre + 1) * rstd.clip(1)
        return np.asarray(2 * terms.sum(axes, keepdims=True) >= self.x.precision.max)

    def gradients(self, axes: tuple[int, ...]) -> tuple[Callable[[], Real], ...]:
        """The gradients of the input, gamma and beta. The last two are summed over these axes."""
        return self.of_input, lambda: self.of_gamma(axes), lambda: total(self.dy, axes)


def _finite_magnitudes(x: Real) -> Array:
    """|x|, with 0 in place of NaN and ∞."""
    return np.asarray(np.nan_to_num(np.abs(x.value), posinf=0))


def _laid_out(step: Step, node: Node | None, shape: Shape) -> Real:
    """An operand in this shape, or 1 if the call has no such operand."""
    return step.real(node).reshape(shape) if node else Real(1, step.precision)


@rule("native_layer_norm_backward")
def layer_norm(
    step: Step, grad: Node, input: Node, normalized_shape: list[int], **others: Any
) -> Any:
    rows, n = prod(input.shape[: -len(normalized_shape)]), prod(normalized_shape)
    dy, x = (step.real(node).reshape(rows, n) for node in (grad, input))
    centre, rstd = (step.real(others[name]).reshape(rows, 1) for name in ("mean", "rstd"))
    gamma = step.real(others["weight"]).reshape(n) if others["weight"] else x.lift(np.ones(n))
    if step.node.output == _OF_BETA:
        return total(dy, 0)
    return norm_gradients(dy, x, rstd, centre, gamma)


@rule("native_group_norm_backward")
def group_norm(
    step: Step, grad: Node, input: Node, N: int, C: int, HxW: int, group: int, **others: Any
) -> tuple[Any, ...]:
    dy, x = (_laid_out(step, node, (N, group, C // group, HxW)) for node in (grad, input))
    centre, rstd = (_laid_out(step, others[name], (N, group, 1, 1)) for name in ("mean", "rstd"))
    gamma = _laid_out(step, others["weight"], (group, C // group, 1))
    return _Norm(dy, x, centre, rstd, gamma).gradients(axes=(_BATCH, _POSITION))


@rule("native_batch_norm_backward")
def batch_norm(
    step: Step, grad: Node, input: Node, train: bool, eps: float, **others: Any
) -> tuple[Any, ...]:
    """As a group norm of one sample, with a group for each channel."""
    batch, channels, *space = input.shape
    each = (1, channels, 1, 1)
    whole = (1, channels, 1, batch * prod(space))
    dy, x = (step.real(node).swapaxes(0, 1).reshape(whole) for node in (grad, input))
    names = ("save_mean", "save_invstd") if train else ("running_mean", "running_var")
    # `spread` is rstd in training, and otherwise the running variance.
    centre, spread, gamma = (_laid_out(step, others[name], each) for name in (*names, "weight"))
    norm = _Norm(dy, x, centre, spread if train else inverse_root(spread, eps), gamma)

    def of_input() -> Real:
        dx: Real = norm.of_input() if train else product(dy, norm.rstd, gamma)
        return dx.reshape(channels, batch, *space).swapaxes(0, 1)

    _, of_gamma, of_beta = norm.gradients(axes=(_POSITION,))
    return of_input, of_gamma, of_beta
