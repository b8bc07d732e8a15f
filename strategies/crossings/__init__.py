"""Which combinations of levels a test must have. No crossing names an operator or a kernel.

Each crossing is one function, whose docstring says which kind of fault it is for.

A row of a crossing costs a case, unless another case has room for it. So the larger the cases are,
the fewer paths each row is run on, and the paths take turns. These numbers of paths are budgets.
Most are enough for every path of a common operator: two inputs broadcast in 3, 9, 27 and 81 ways at
ranks 1 to 4, three axes have 6 permutations and 8 subsets, and four axes have 24 permutations.

listing.py     every crossing, in the order in which they are packed
crossing.py    what a crossing is, and the rows that many of them share
paths.py       every path; unit and empty axes; single elements
axes.py        the size of each axis
limits.py      axes and tensors past 2^16
large.py       tensors past 2^20, and the largest of all
views.py       inputs that are not contiguous
parameters.py  attributes and scalar inputs, on hard values
values.py      hard values: on each path, in each input, and in each place
any_factors.py any two factors, or any three
caching.py     the calls with which a test opens
"""
