"""The wording that all formats share.

summary.py  a run: its verdicts, its matrix and its caveats
causes.py   its failures, grouped by their cause
failure.py  one failure
changes.py  the differences from a baseline or an earlier report
numbers.py  counts, elements, tensors and tables
"""
