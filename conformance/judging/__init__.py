"""Deciding whether what a backend did with one case is right.

judge.py       compares an outcome with the reference, and gives a `Finding` (finding.py) for each
               thing that is wrong; elements.py and error_map.py make its records
comparing.py   takes a large output in pieces; errors.py and indices.py hold what those add up to
reruns.py      what is wrong again when a case is run again
check.py       serves `check`, and accepted.py `opcert export`
"""
