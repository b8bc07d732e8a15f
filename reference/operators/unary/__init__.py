"""Elementwise operators of one tensor, in modules named after what they compute.

elementary.py also has what these modules share. with_scalar.py has Adds and Muls.
"""
