"""The Foreach operators, which do the same to each tensor of a list.

table.py lists the elementwise ones, with formulas from the other families and from formulas.py.
wrapper.py declares each of them, with lists.py for shapes and joining.py for speed.
"""
