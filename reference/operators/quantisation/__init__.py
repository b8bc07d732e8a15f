"""Quantisation: scaling floats into a narrow dtype, alone or after a norm.

That dtype is the *target*. A quantiser rounds x·gain + zero point into it. Depending on the
operator, the *gain* is the scale, its reciprocal or its square.

static.py       Quantize and AscendQuantV2, which are given their scales
dynamic.py      DynamicQuant, which finds a scale for each row
after_norms.py  the RMS norms that quantise their result
norm_domain.py  the shapes and aims of those norms
formulas.py     the steps that all of them share
targets.py      the targets, and the attributes that name them
aims.py         values that are hard to quantise
nonfinite.py    keeps NaN and infinities to a few rows, so that most results can be judged
"""
