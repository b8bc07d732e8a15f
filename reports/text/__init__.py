"""The wording that all formats share: of a run (summary.py), a failure and its numbers."""
