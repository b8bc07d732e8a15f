"""An operator's domain: the shapes, attributes and values that it takes.

forms.py       the classes in which an operator states all three

Shapes:
families.py    the elementwise and broadcast shape families
rows.py        the family of reductions, and putting a pattern of values along their axes
dimensions.py  a family from named dimensions, as in "m k, k n"
axes.py        the language of named axes, which the --inputs of a check uses too
text.py        spans of such a text, at which an error can point
growth.py      limits on the size of what repeats or pads

Values that show a mistake:
patterns.py    in a sum, a product, an extreme or a sort
products.py    in a sum of products
scores.py      in a softmax
"""
