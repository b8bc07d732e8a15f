"""Deciding whether what a backend did with one case is right.

judge.py compares an outcome with the reference, and gives a `Finding` (finding.py) for each thing
that is wrong. waiving.py applies waivers to a finding, and waiver_use.py to a whole test. reruns.py
says what is wrong again on further calls. check.py serves `check`, and accepted.py `opcert export`.
comparing.py takes a large output in pieces, and errors.py and indices.py hold what those add up to.
For severities, narrower/ says which errors narrower arithmetic explains, and special.py which need
special values.
"""
