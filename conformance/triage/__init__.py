"""From the findings of a test to its failures.

triage.py waives findings, and sorting.py sorts the rest into faults, by the means in faults/.
investigation.py shrinks and confirms each, facts/ says what its cases have in common, and
failures.py makes its record and its example file. profiles.py finds a profile that would pass.
"""
