"""Operators along rows. A *row* is the elements that are reduced, scanned or sorted together.

over_axes.py  ReduceSum, ReduceMax and the others that take a list of axes
sums.py       Cumsum, Dot and AddN
order.py      ArgMax, ArgMin, Sort and TopK
"""
