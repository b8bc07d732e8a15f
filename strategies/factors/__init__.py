"""The factors of a case, and the rows of levels that cover them.

The words are those of combinatorial testing. A *factor* is one thing that can differ between cases:
the rank, the size of one axis, the layout of one input. Its *levels* are the values that it can
take. A *row* gives a level to some factors, and leaves the others free. A *crossing* lists rows
that a test must have, such as each path with each size of each axis. A *cover* packs all of those
rows into few cases.

rows.py        factors, rows, and the ways to combine them
covering.py    packing rows into cases
sizes.py       the factors of the main shape
shapes.py      the main shape that a row stands for
answers.py     the factors of a form: its path, and its other choices
parameters.py  the factors of attributes and scalar inputs
contents.py    the factors of the inputs' values and layouts
table.py       all the factors of one entry, and the recipe that a row stands for
"""
