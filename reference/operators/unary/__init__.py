"""Elementwise operators of one tensor.

exp.py, log.py   Exp and Log, which take a base, a scale and a shift
elementary.py    Square, Reciprocal, the roots, Log1p, Expm1, Tanh and Erf
trigonometry.py  the circular functions and their inverses
round.py         Round, Ceil, Floor, Rint and Trunc
sign.py          Abs, Neg and others on the sign or the bits
nonfinite.py     finding and replacing NaN and the infinities
with_scalar.py   Adds and Muls, whose second operand is an attribute
cast.py          Cast
"""
