"""Smaller and simpler forms of a case that has failed.

shrink.py    the search for the smallest case that still fails
cutter.py    cuts the arrays, and keeps the case valid; cuts.py makes a smaller case in one step
simpler.py   simpler values and attributes
variants.py  the same case with other values
"""
