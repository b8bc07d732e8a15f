"""A vendor's backend. Put calls to your own kernels where this one calls NumPy.

opcert run --backend examples/vendor_backend.py:MyNpu
"""

import math

import numpy as np

from opcert.backends import Backend, Call, Unsupported


class MyNpu(Backend):
    name = "my-npu"

    def describe(self):
        return {"kernels": "1.0.0"}

    def supports(self, entry):
        return entry.op in ("Exp", "Transpose")

    def run(self, call: Call):
        if call.op == "Transpose":
            x, perm = call.inputs
            return x.transpose(perm.tolist()).copy()
        (x,) = call.inputs
        if x.itemsize > 4:
            raise Unsupported("no kernel for double")
        base, scale, shift = (call.attrs[name] for name in ("base", "scale", "shift"))
        t = (scale * x.astype(np.float32) + shift) * (1 if base == -1 else math.log(base))
        return np.exp(t).astype(x.dtype)
