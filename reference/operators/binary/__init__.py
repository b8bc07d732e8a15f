"""Elementwise operators of two or more tensors, in modules named after what they compute.

aims.py has the hard pairs that they share. scaled.py has Axpy, Addcmul, Addcdiv and Lerp.
"""
