"""The sizes of a pair's cases.

domain.py    their shapes and values, and the sizes that the user stated
cost.py      how much work a shape is
sampling.py  the slices on which a case is judged, if the whole is too dear
room.py      whether a stated size can be run and judged here, and which limit would accept less
"""
