"""Optimisers, which update a parameter and its state in place.

adam.py  ApplyAdamWV2
"""
