"""Arithmetic that computes an exact result together with the error that a right kernel may have.

real.py       `Real`, the array type in which operators are written
precision.py  the floating-point format in which a kernel may compute
sums.py       bounds for sums and products whose terms may be taken in any order
"""
