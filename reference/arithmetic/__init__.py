"""Arithmetic that gives an exact result together with the error that a right kernel may have.

real.py       `Real`, the array type in which operators are written, with + - * / and views
combining.py  choosing among `Real`s, accepting several of them, and joining them
budgets.py    errors in ULP that keep the sign, and those of fast functions
precision.py  the arithmetic in which a kernel may compute, and the allowances that widen it
subsets.py    the elements whose bounds are being computed
pieces.py     cuts a large tensor into pieces
erf.py        the error function, which NumPy lacks

An element is *open* if right kernels may differ on it without bound. It is not judged.
u is the unit roundoff of the working precision: 2^-24 in float32.
"""
