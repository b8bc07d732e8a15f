"""How bad a wrong result is, and which setting would accept it.

Judging says only that an element is outside its bounds. Grading asks why, mostly by running a
*control*: the failing case again with other values, to see which of them the fault needs.

severity.py  the severity of each wrong element. Start here
special.py   whether an error shows only with NaN, infinities, or values near the ends of the range
narrower/    whether narrower arithmetic explains an error; controls.py there runs the controls
marks.py     how these questions are asked of some of a finding's wrong elements
excuses.py   which allowance would accept a failure
profiles.py  which profile would accept a whole failed test
probe.py     the access to the backend that the further calls need
"""
