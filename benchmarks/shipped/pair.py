"""A row in a source's table of kernels."""

from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Pair:
    kernel: Callable
    reference: Callable
    inputs: str
    dtype: str = "bfloat16"
    #: The shortcuts that the kernel takes by design.
    allow: tuple[str, ...] = ()
    has_backward: bool = True
    #: False if the kernel is written for `dtype` alone.
    takes_other_dtypes: bool = True
