"""Comparing a report with an earlier one, for `opcert diff` and `--baseline`.

changes.py       all the differences; start here
pairing.py       which results of the two are the same test
known.py         whether one case is worse than it was
cases.py         which cases of a test newly fail, fail worse or are fixed
coverage.py      whether less is tested than before
error_growth.py  whether a passing kernel has become less accurate
"""
