"""Activation functions, the linear units that they gate, and the gradients of both.

piecewise.py    Relu, LeakyRelu, HardSigmoid and HardSwish
exponential.py  Sigmoid, Elu, Swish, Softplus and Mish
gelu.py         Gelu and its approximations
gated.py        GLU, SwiGlu and GeGlu
domain.py       the landmarks and aims that they share
"""
