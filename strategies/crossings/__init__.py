"""Which combinations of levels a test must have. No crossing names an operator or a fault.

A row of a crossing costs a case, unless another case has room for it. So the larger the cases are,
the fewer of the paths each level meets, and the paths take turns.

crossing.py   a crossing, and the rows that many of them share
structure.py  ranks, paths, unit and empty axes, views; and any two factors
sizes.py      the size of each axis, and the limits that axes pass
values.py     hard values, and the parameters that they meet
"""
