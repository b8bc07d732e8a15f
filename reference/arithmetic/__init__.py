"""Arithmetic that gives an exact result together with the error that a right kernel may have.

real.py          `Real`, the array type in which operators are written, with + - * / and views
functions.py     exp, sqrt, tanh and the like, each with its budget; products, extrema and joins
scaling.py       scale·x + shift and rounding to a step, in any order of their constants
sums.py          sums and products of exact terms, in any order
reductions.py    the total, mean, variance and greatest of values that carry error
contractions.py  matmul, convolution and any other sum of products
softmax.py       the exponentials of softmax, in one pass or in several
shifted.py       numbers past the range of float64, such as exp(1000)
activations.py   Gelu, Swish and the like, in each of their usual forms
slopes.py        their derivatives
precision.py     the arithmetic in which a kernel may compute, and the allowances that widen it
subsets.py       the elements whose bounds are being computed; pieces.py cuts a large tensor
erf.py           the error function, which NumPy lacks
"""
