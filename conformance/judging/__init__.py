"""Deciding whether what a backend did with one case is right, and if not, how wrong it is.

judge.py       compares an outcome with the reference, and gives a `Finding` (finding.py) for each
               thing that is wrong; elements.py and error_map.py make its records
comparing.py   takes a large output in pieces; errors.py and indices.py hold what those add up to
waiving.py     applies waivers to a finding, and waiver_use.py to a whole test
severity.py    how bad each wrong element is, by special.py and narrower/
excuses.py     which allowance would accept a failure, and profiles.py which profile
probe.py       further calls about a case, and reruns.py what is wrong again in them
check.py       serves `check`, and accepted.py `opcert export`
"""
