"""Pooling. JAX has a maximum over windows, and no average."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jax import lax

from opcert.backends.mapping import Mapped
from opcert.backends.spellings import Pooling


def max_pool(x: Any, **attrs: Any) -> Any:
    height_axis = attrs["data_format"].index("H")
    image = slice(height_axis, height_axis + 2)
    pooling = Pooling.of(x.shape[image], **attrs)
    # JAX takes these for all four axes.
    kernel, stride, pads = [1] * 4, [1] * 4, [(0, 0)] * 4
    kernel[image] = pooling.kernel
    stride[image] = pooling.stride
    ends = zip(pooling.before, pooling.after, pooling.overhang, strict=True)
    pads[image] = [(before, after + overhang) for before, after, overhang in ends]
    least = -np.inf if jnp.issubdtype(x.dtype, jnp.floating) else np.iinfo(x.dtype).min
    return lax.reduce_window(x, np.array(least, x.dtype), lax.max, kernel, stride, pads)


OPERATORS = {"MaxPoolV3": Mapped(max_pool)}
