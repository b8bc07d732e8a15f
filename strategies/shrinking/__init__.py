"""Smaller and simpler forms of a case that has failed.

shrink.py      `shrink`, which runs the steps below until a deadline
cutter.py      `Cutter`, which holds the best case so far, and tries one change to it at a time
structure.py   a smaller shape, with simpler layouts, answers and attributes
attributes.py  the search for other values that fail with simpler attributes
values.py      simpler values
cuts.py        a smaller case in one step, with no kernel run
variants.py    the same case with other values, to find out which values a fault needs
"""
