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

The words of this folder:

- A *part* (`Graded`) is those wrong elements of a finding that have one severity. A higher
  `severity.grade` is *graver*: `gross` is the gravest.
- A *group* has the parts, from any of a test's cases, that have one key. A *family* is the groups
  that are reported as one failure.
- A fault is *steady* if the same call always goes wrong in the same way.
- A `Probe` runs extra cases on the test's backend. They do not count as cases of the test.
"""
