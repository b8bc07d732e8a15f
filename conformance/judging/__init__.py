"""Deciding whether what a backend did with one case is right.

judge.py        checks an outcome against the reference, and gives a `Judgement`. Start here
finding.py      a `Finding`: one thing that was wrong with one call
comparing.py    compares each output piece by piece, and adds the pieces up into a `Comparison`
errors.py       the errors in a comparison, as counts; indices.py holds its wrong elements
statistics.py   the errors of all cases of a test; error_curve.py gives them by input
elements.py     the inputs of a single element, and its record in a report
error_map.py    a small map of where the wrong elements lie
reruns.py       what is wrong again when a call is repeated
accepted.py     what is accepted, as plain arrays for `opcert export`
"""
