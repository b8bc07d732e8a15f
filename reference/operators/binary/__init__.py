"""Elementwise operators of two or more tensors, in modules named after what they compute.

operands.py and aims.py have what they share. scaled.py has Axpy, Addcmul, Addcdiv and Lerp.
"""
