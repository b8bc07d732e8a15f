"""Comparing two reports, for `opcert diff`. Start with changes.py.

It uses pairing.py to match the two reports' results, and error_growth.py to compare their errors.
"""
