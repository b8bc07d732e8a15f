"""Pooling. JAX has a maximum over windows, and no average."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from opcert.backends.mapping import Mapped
from opcert.backends.spellings import Pooling


def max_pool(x: Any, **attrs: Any) -> Any:
    first = attrs["data_format"].index("H")
    pooling = Pooling.of(x.shape[first : first + 2], **attrs)
    ends = zip(pooling.before, pooling.after, pooling.overhang, strict=True)
    pads = [(0, 0)] * 4
    pads[first : first + 2] = [(before, after + overhang) for before, after, overhang in ends]
    least = -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).min
    kernel, stride = ([*[1] * first, *own, *[1] * (2 - first)] for own in pooling[:2])
    return lax.reduce_window(x, np.array(least, x.dtype), lax.max, kernel, stride, pads)


OPERATORS = {"MaxPoolV3": Mapped(max_pool)}
