"""Matrix products and convolutions. They sum in float32, so that a bias rounds only once.

`OPERATORS` maps each of CANN's operators to a function, which takes its inputs by position and its
attributes by name. backends/mapping.py explains the options of `Mapped`, such as `on_host`.
"""

from typing import Any

import jax.numpy as jnp
from jax import Array, lax

from opcert.backends.base import Unsupported
from opcert.backends.mapping import Mapped
from opcert.backends.windows import geometry
from opcert.specs.entry import Entry

#: Without "highest", GPUs and TPUs round float32 operands to TF32 or bfloat16.
_SUMS: dict[str, Any] = {"precision": "highest", "preferred_element_type": jnp.float32}


def products(first: str, second: str) -> Mapped:
    """A matrix product. `first` and `second` name the attributes that transpose its operands."""

    def function(x1: Array, x2: Array, bias: Array | None, *_: Any, **attrs: Any) -> Array:
        a = x1.mT if attrs[first] else x1
        b = x2.mT if attrs[second] else x2
        y = jnp.matmul(a, b, **_SUMS)
        return (y if bias is None else y + bias).astype(attrs["out_dtype"])

    return Mapped(function, typed=True)


def convolution(
    x: Array, filter: Array, bias: Array | None, *_: Any, entry: Entry, out_dtype: Any, **attrs: Any
) -> Array:
    if not jnp.issubdtype(x.dtype, jnp.floating):
        raise Unsupported("JAX has no quantised convolution")
    plan = geometry(entry, x.shape, filter.shape, attrs)
    y = lax.conv_general_dilated(
        x.transpose(plan.x_order),
        filter.transpose(plan.filter_order),
        plan.strides,
        plan.pads,
        rhs_dilation=plan.dilations,
        feature_group_count=attrs["groups"],
        **_SUMS,
    )
    y = y if bias is None else y + bias.reshape(-1, *[1] * len(plan.pads))
    return y.transpose(plan.y_order).astype(out_dtype)


OPERATORS = {
    "MatMulV3": products("transpose_x1", "transpose_x2"),
    "BatchMatMulV3": products("adj_x1", "adj_x2"),
    "Conv2DV2": Mapped(convolution, typed=True, sees_entry=True),
    "Conv3DV2": Mapped(convolution, typed=True, sees_entry=True),
}
