"""Operators that read or write at the positions that a tensor of indices gives.

The tensor that is indexed is called the *table* here. CANN calls it x, or var if it is written.

gathering.py   the operators that read
scattering.py  those that write or add
shapes.py      the shapes of a table and of its indices
positions.py   patterns of indices, and the aims that use them
writes.py      what is accepted when several updates go to one place
"""
