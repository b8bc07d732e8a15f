"""Comparing a report with an earlier one, for `opcert diff` and `--baseline`.

changes.py       all the differences; start here
pairing.py       which results of the two are the same test
faults.py        whether a test's faults are new, worse or fixed
coverage.py      whether less is tested than before
error_growth.py  whether a passing kernel has become less accurate
baseline.py      the small file that stands in for the earlier report
"""
