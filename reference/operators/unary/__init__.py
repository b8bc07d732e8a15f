"""Elementwise operators of one tensor.

cast.py, erf.py, exp.py, log.py, round.py   one operator each
elementary.py     roots, reciprocals and other simple functions, and what these modules share
trigonometry.py   circular functions and their inverses
whole.py          rounding to a whole number
sign.py           operators on the sign or the bits
nonfinite.py      finding and replacing NaN and infinity
with_scalar.py    Adds and Muls, whose second operand is an attribute
"""
