"""The factors of a case, and the rows of levels that cover them.

A factor is one thing that can differ between cases: the rank, the size of one axis, the layout of
one input. A row gives a level to some factors. A crossing lists rows that a test must have, such as
each path with each size of each axis. The cover packs all of those into few cases.

rows.py        factors, rows, and the ways to combine them
covering.py    packing rows into cases
sizes.py       the factors of the main shape
answers.py     the factors of a form: its path, and its other choices
parameters.py  attributes and scalar inputs
contents.py    the values and layouts of the inputs
table.py       all the factors of one entry, and the recipe that a row stands for
"""
