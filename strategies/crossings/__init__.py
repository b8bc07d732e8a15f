"""Which combinations of levels a test must have. No crossing names an operator or a kernel.

A crossing is data: its factors, how many of them meet in every combination, the most cases that it
may cost, and the kind of fault that it is for. benchmarks/crossings.py shows what each one catches.

crossing.py  what a crossing is, and how its rows are chosen
at_rank.py   the levels that an entry's factors have at one rank, which crossings are written in
listing.py   every crossing, in the order in which they are packed into cases
models.py    the shapes at which kernels really run
sizes.py     long axes and large tensors, and the size of each axis
shapes.py    small shapes: every path, unit and empty axes, single elements
views.py     inputs that are not contiguous
values.py    hard values and parameters
specials.py  the rows that put each special value, or every 16-bit value, in each input
mixtures.py  any few factors, for the faults that no other crossing foresees
caching.py   the calls with which a test opens
"""
