"""Applying the waivers for known faults: findings.py to one finding, and use.py to a whole test."""
