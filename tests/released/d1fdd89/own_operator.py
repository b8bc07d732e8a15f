"""Two operators that opcert does not know, and a backend that has them.

opcert run --operators examples/own_operator.py --specs examples/specs \\
    --backend examples/own_operator.py:MyKernels
"""

import numpy as np

from opcert.backends import Backend
from opcert.reference import Attr, Tolerance, operator, where


# The quickest start: plain NumPy on float64 arrays, and a tolerance.
@operator("Softsign", tolerance=Tolerance(ulps=2))
def softsign(x):
    return np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))


# With no tolerance, x is a Real, and the bounds follow from the formula.
@operator("LeakyRelu", attrs={"slope": Attr(0.01, 0.5, 1.0, -2.0)}, landmarks=[0.0])
def leaky_relu(x, slope):
    return where(x.value < 0, x * slope, x)


class MyKernels(Backend):
    name = "my-kernels"

    def run(self, call):
        x = call.inputs[0].astype(np.float32)
        if call.op == "Softsign":
            y = np.where(np.isinf(x), np.sign(x), x / (1 + np.abs(x)))
        else:
            y = np.where(x < 0, x * np.float32(call.attrs["slope"]), x)
        return y.astype(call.outputs[0].dtype)
