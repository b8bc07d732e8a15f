"""The wording that all formats share.

summary.py       a run: its verdicts, its matrix and its caveats
measurements.py  the sizes that ran, and what sweeps and comparisons found
causes.py        a run's failures, grouped by their cause
failure.py       one failure
outlook.py       what still holds of a kernel that has failed
changes.py       the differences from a baseline or an earlier report
numbers.py       counts, lists, elements, tensors and tables
"""
