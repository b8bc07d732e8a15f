"""Tests of what a run concludes: its verdicts, and its comparison with a baseline."""
