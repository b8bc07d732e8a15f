"""Operators that reduce each window of an image to one value."""
