"""Operators that read or write at the positions that a tensor of indices gives."""
