"""Comparing two reports, for `opcert diff`.

changes.py       what changed, and whether it is a regression
pairing.py       which results of the two reports belong to the same test
error_growth.py  whether a kernel's error has grown
"""
