"""Stored examples. An example is a failing case in a file, from which it can be replayed.

file.py has the record and its .npz format. The other modules write an example as text for `opcert
show`, and as a pytest file or raw tensors for `opcert export`.
"""
