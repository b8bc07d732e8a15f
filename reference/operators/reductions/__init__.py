"""Operators that work along the rows of a tensor.

over_axes.py  ReduceSum and the other reductions over a list of axes
sums.py       Cumsum, Dot and AddN
order.py      sorting, top-k, and the index of a maximum or minimum
"""
