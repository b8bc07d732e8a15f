"""The wording that all formats share.

summary.py  verdicts, the matrix of operators and dtypes, and what went untested
failure.py  a failure and its replay command
numbers.py  elements and tensors
"""
