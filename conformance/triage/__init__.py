"""From the findings of a test to its failures. Start with triage.py.

triage.py         waives each case's findings, and enters what is left in the ledger
keys.py           the key that says which group a wrong element belongs to
grouping.py       the groups of a test, and group.py the counts of one
investigation.py  shrinks and confirms a group's example
facts/            what a group's cases have in common
failures.py       each group's record and example file
"""
