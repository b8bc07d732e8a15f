"""The sizes of a pair's cases.

sizing.py        the five parts below, built for one pair
family.py        the shapes of the cases, with the sizes that the user stated
cost.py          how much work a shape is
independence.py  the axes along which a large case may repeat a small one
sampling.py      the slices on which a case is judged, if bounding all of it would cost too much
capacity.py      whether a stated size can be run and judged here, and which limit would accept less

The *cost* of a case is the work of computing its bounds, counted in elements. A *point* is a size
for each batch axis and each dimension. A *main shape* is the same sizes as one tuple.
"""
