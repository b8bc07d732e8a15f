"""An operator's domain: the shapes, attributes and values that it takes.

forms.py     the classes in which a declaration states its domain
families.py  the usual shape families: elementwise and broadcast
rows.py      the shape family of reductions, and placing values along its rows
patterns.py  row values with which a lost or misplaced element changes the result
growth.py    limits on the output size of operators that repeat or pad
"""
