"""What a right kernel may do across several steps of its reference, and what that adds to a bound.

The rules call these. docs/families/traced.md derives the bounds.

rearranging.py   collecting like terms, taking out a factor and moving constants
written_out.py   computing a softmax or a sigmoid that the reference writes out with exp
operands.py      rounding the operands of a contraction to 16 bits
block_scales.py  applying a scale after the sum of its block
"""
