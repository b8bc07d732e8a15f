"""Deciding whether what a backend did with one case is right.

judge.py     `judge`, which compares an outcome with the reference and gives a `Judgement`
finding.py   `Finding`: one thing that was wrong with one call
waiving.py   which waiver, if any, excuses a finding or an untested result
check.py     judging a call that a user's own test made
accepted.py  the accepted values as plain arrays, for `opcert export`
"""
