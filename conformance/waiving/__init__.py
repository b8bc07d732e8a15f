"""Applying the waivers for known faults.

findings.py  which part of one finding a waiver excuses
use.py       the further calls that some waivers need, and the counts for a whole test
"""
