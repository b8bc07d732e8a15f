"""An operator's domain: the shapes, attributes and values that it takes. forms.py has the classes.

families.py has the elementwise and broadcast shape families, and rows.py that of reductions.
dimensions.py makes a family from named dimensions. patterns.py has values for rows.
growth.py limits the size of what repeats or pads.
"""
