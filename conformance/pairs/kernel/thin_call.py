"""A *thin call* of a kernel: at sizes too large to interpret, with a few programs of each launch.

It gives no values. It shows whether an offset wraps at 32 bits (backends/triton/thinning.py), and
whether a GPU would refuse a launch. Its tensors are never touched (untouched.py).
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, NamedTuple

import torch

from opcert.backends.base import Unsupported
from opcert.backends.triton.accesses import BadAccess
from opcert.backends.triton.autotuning import configurations_at
from opcert.backends.triton.compiling import in_one_line
from opcert.backends.triton.emulation import GridTooLarge, emulated_launches
from opcert.backends.triton.internals import Private
from opcert.backends.triton.launches import Count
from opcert.backends.triton.thinning import Thinning
from opcert.conformance.pairs.calling.convention import Caller, Convention
from opcert.conformance.pairs.calling.functions import Function, summary_of
from opcert.conformance.pairs.inputs.signature import TensorInput
from opcert.conformance.pairs.kernel.untouched import LeavingUntouched, untouched
from opcert.conformance.pairs.stand_in.gpu import StandIn
from opcert.reference.domain.axes import NamedSizes, Point
from opcert.specs.dtypes import Shape


class Seen(NamedTuple):
    """What a thin call showed. At most one of the three texts is set."""

    wrap: str | None = None
    #: Why a GPU would not launch a kernel.
    failed_launch: str | None = None
    #: Why the call did not end. That may be an effect of its made-up values, and so is no fault.
    obstacle: str | None = None
    #: The most elements in a tensor that a kernel was given.
    largest_tensor: int = 0
    #: The most configurations that an autotuned kernel had, and the interpreter's work.
    configurations: int = 1
    work: int = 0


@dataclass(frozen=True)
class ThinCall:
    """Called with sizes, it makes a thin call. The fields are those of one case of the check."""

    kernel_at: Callable[[NamedSizes], Function]
    convention: Convention
    #: The kernel's own name for each parameter of a module.
    names: Mapping[str, str]
    dtypes: Sequence[torch.dtype]
    scalars: Mapping[str, Any]
    #: It picks the configuration of an autotuned kernel.
    turn: int = 0
    #: Whether each input that may be a view has its axes in reverse order in memory.
    is_transposed: bool = False

    def __call__(self, point: Point) -> Seen:
        count, bad = Count(), BadAccess()
        thinning = Thinning(count)
        failed_launch = obstacle = None
        try:
            with (
                LeavingUntouched(),
                StandIn(is_for_all=True).installed(),
                emulated_launches(count, bad, thinning=thinning),
                configurations_at(self.turn, count.tunings),
            ):
                self._call(point)
        except Unsupported as error:
            obstacle = str(error)
        except (GridTooLarge, Private.OUT_OF_RESOURCES.get()) as error:
            failed_launch = str(error)
        except Exception as error:
            if compile_error := in_one_line(error):
                failed_launch = f"it does not compile: {compile_error}"
            else:
                obstacle = (
                    "it needs real values to stay in bounds" if bad.stray else summary_of(error)
                )
        if bad.stray and thinning.overflow:
            access = bad.stray.partition(", first at")[0]
            return Seen(wrap=f"an offset wraps at 32 bits in {thinning.overflow}, and {access}")
        if thinning.wrapped_bound:
            return Seen(wrap=f"a bound wraps at 32 bits in {thinning.wrapped_bound}")
        choices = max((tuning.choices for tuning in count.tunings), default=1)
        return Seen(None, failed_launch, obstacle, thinning.largest_tensor, choices, count.work)

    def _call(self, point: Point) -> None:
        signature = self.convention.signature
        inputs = zip(signature.tensors, signature.shapes(point), self.dtypes, strict=False)
        tensors = [_input(*one, point.sizes, self.is_transposed) for one in inputs]
        caller = Caller(self.convention, self.kernel_at(point.sizes), tensors, self.names)
        forward = caller.forward(tensors, self.scalars)
        results = (forward.results[k] for k in self.convention.differentiated_results)
        gradients = [_zeros(y.shape, y.dtype, self.is_transposed) for y in results]
        replace(forward, incoming_gradients=gradients).outputs()


def _input(
    spec: TensorInput, shape: Shape, dtype: torch.dtype, sizes: NamedSizes, is_transposed: bool
) -> torch.Tensor:
    """An input of zeros. A small one of indices or bounded integers has its highest value."""
    highest = 0
    if spec.index:
        highest = max(spec.index.size(sizes) - 1, 0)
    elif spec.range and not (dtype.is_floating_point or dtype is torch.bool):
        highest = int(min(spec.range[1], torch.iinfo(dtype).max))
    # `LeavingUntouched` fills only a small tensor.
    return _zeros(shape, dtype, is_transposed and spec.strided).fill_(highest)


def _zeros(shape: Sequence[int], dtype: torch.dtype, is_transposed: bool) -> torch.Tensor:
    strides = [prod(shape[:k] if is_transposed else shape[k + 1 :]) for k in range(len(shape))]
    return untouched(shape, strides, dtype)
