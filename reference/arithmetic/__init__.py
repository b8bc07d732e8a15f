"""Arithmetic that gives an exact result together with the error that a right kernel may have.

real.py has `Real`, the array type in which operators are written. sums.py bounds sums and products
in any order. precision.py describes the floating-point format in which a kernel may compute.
"""
