"""From the findings of a test to its failures.

triage.py waives findings and picks the new ones. investigation.py shrinks and confirms each, facts/
says what its cases have in common, and failures.py makes its record and its example file.
"""
