"""Telling the faults of one test apart, from the outside.

Each finding is a `Sighting`: the traits of its case, and the symptom of each wrong element. The
simplest sighting is shrunk, and what shrinking cannot take away is what its fault needs. That gives
a `Trigger`, which accounts for other wrong elements. Any that are left start the next `Fault`.
At the end, two faults are joined if one rule describes their cases about as well as two.

traits.py    what can be said of a case: its rank, sizes, layouts, attributes
sighting.py  what can be said of a wrong element: its symptom, its special values, its severity
trigger.py   which wrong elements a fault accounts for
fault.py     a fault's example, and the counts of all that it accounts for
waiting.py   a finding whose wrong elements are not yet shared out
isolation.py whether a wrong element needs the rest of its case, or the calls before it
joining.py   whether two faults are one
"""
