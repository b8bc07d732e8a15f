"""From the findings of a test to its failures. Start with triage.py.

triage.py         waives each case's findings, and enters what is left in the ledger
failing_case.py   one failing case: its severities and its counts
regressions.py    in a gate, whether that case is worse than in the baseline
keys.py           the key that says which group a wrong element belongs to
group.py          the cases that have one key
grouping.py       the groups of a test, and which of them are reported as one failure
investigation.py  shrinks and confirms a group's example
facts/            what a group's cases have in common
failures.py       each group's record and example file
"""
