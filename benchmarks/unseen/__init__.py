"""Bugs from public reports, re-enacted by a model that had not seen how opcert makes cases.

They measure detection at first sight. So whoever works on `strategies/` must not read any module
here but `bug.py`, or run opcert on them, until that work is done.
"""
