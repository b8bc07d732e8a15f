"""The valid calls of built-in operators that CANN's tiling refuses before any kernel runs.

The allowance `cann-tiling` leaves them out. A *limit* says why a call is refused, or gives None.
It is called as a user's `tiling=` is. The pages of docs/families/ list the limits in words.

table.py         the limits of each operator
contractions.py  limits of matrix products and convolutions
rows.py          limits of the operators along rows: gated units, norms, softmax and sorts
others.py        limits of quantisers, pooling, scatters and lists, and on empty tensors
"""
