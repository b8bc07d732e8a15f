"""Bugs in matrix products, convolutions and attention."""
