"""Elementwise operators of two or more tensors, in modules named after what they compute.

operands.py has what they share. scaled.py has a term plus a scaled term, such as Addcmul and Lerp.
"""
