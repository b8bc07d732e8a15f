"""Bugs in kernel libraries, outside matrix products, convolutions and attention."""
