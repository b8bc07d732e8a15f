"""What a right kernel may do across several steps of its reference, and what that adds to a bound.

A rule bounds one step, but a kernel need not take the same steps. A *freedom* is one way in which
it may differ. Most functions here are called by a rule with the `step` and its result so far. They
look at the steps around it for a pattern, and widen the result's bounds only if they find it.
docs/families/traced.md derives the bounds, and rules/__init__.py shows what `step` gives.

rearranging.py   collecting like terms, taking out a factor and moving constants
written_out.py   computing a softmax or a sigmoid that the reference writes out with exp
operands.py      rounding the operands of a contraction to 16 bits
block_scales.py  applying a scale after the sum of its block
"""
