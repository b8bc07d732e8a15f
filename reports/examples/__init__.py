"""Stored examples. An example is a failing case in a file, from which it can be replayed.

file.py           the `Example` record and its .npz format
text.py           an example as `opcert show` prints it
pytest_export.py  an example as a pytest file
raw_export.py     an example as raw tensors, for a harness in another language
"""
