"""Calling the reference in plain PyTorch on the CPU, to learn what it takes and what it returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from opcert.backends.torch.tensors import to_tensor
from opcert.conformance.pairs.calling.convention import Caller, Convention, Tensors
from opcert.conformance.pairs.calling.functions import Function
from opcert.conformance.pairs.calling.on_the_host import OnTheHost
from opcert.conformance.pairs.inputs.signature import Signature
from opcert.conformance.pairs.inputs.values import valid_values
from opcert.reference.domain.axes import NamedSizes, Point
from opcert.reference.tracing.threads import one_thread_if_small
from opcert.specs.dtypes import DTYPES, DType, Shape


class PlainCalls:
    """Calls of the reference on placeholders. They are *plain* in that no step is recorded."""

    def __init__(
        self, function_at: Callable[[NamedSizes], Function], signature: Signature, dtype: str
    ) -> None:
        """`function_at` builds the reference for some sizes. `dtype` is the one to call it in."""
        self.signature = signature
        self.dtype = dtype
        self._function_at = lru_cache(maxsize=4)(lambda *sizes: function_at(dict(sizes)))

    def function_for(self, shapes: Sequence[Shape]) -> Function:
        """The reference for inputs of these shapes. Only a KernelBench model depends on them."""
        return self._function_at(*self.signature.sizes_in(shapes).items())

    def caller(self, convention: Convention, tensors: Tensors) -> Caller:
        """A `Caller` of the reference for tensors like these, which keeps it on the CPU."""
        function = self.function_for([tuple(x.shape) for x in tensors])
        return Caller(convention, function, tensors, around=OnTheHost)

    def dtypes(self, tested: str) -> list[DType]:
        """The dtype of each tensor of the signature, in a test of the dtype `tested`."""
        return [DTYPES[tensor.dtype or tested] for tensor in self.signature.tensors]

    def placeholders(self, shapes: Sequence[Shape], dtypes: Sequence[DType]) -> list[torch.Tensor]:
        """Tensors of ones, or of zeros for integers, changed where the signature forbids those."""
        arrays = [
            np.full(shape, 0 if dtype.kind in "iu" else 1, dtype)
            for shape, dtype in zip(shapes, dtypes, strict=True)
        ]
        sizes = self.signature.sizes_in(shapes)
        with np.errstate(all="ignore"):
            for i, tensor in enumerate(self.signature.tensors):
                arrays[i] = np.asarray(valid_values(tensor, arrays[i], sizes)).astype(dtypes[i])
        return [to_tensor(array) for array in arrays]

    def placeholders_at(self, point: Point) -> list[torch.Tensor]:
        return self.placeholders(self.signature.shapes(point), self.dtypes(self.dtype))

    def results(
        self,
        convention: Convention,
        shapes: Sequence[Shape],
        dtype: str,
        scalars: Mapping[str, Any],
    ) -> Tensors:
        """What the reference returns for placeholders, with no gradients."""
        tensors = self.placeholders(shapes, self.dtypes(dtype))
        forward_only = replace(convention, differentiated_results=(), differentiated_inputs=())
        with one_thread_if_small(sum(x.numel() for x in tensors)):
            return self.caller(forward_only, tensors).forward(tensors, scalars).results
