"""The valid calls of built-in operators that CANN's tiling refuses before any kernel runs.

CANN is the software stack of Huawei's Ascend chips. *Tiling* is its host code that plans a kernel's
launch. Under the allowance `cann-tiling`, opcert does not test the calls that it refuses.

A *limit* is a function that says why a call is refused, or gives None if the call is accepted.
It is called as a user's `tiling=` is. The pages of docs/families/ list the limits in words.

table.py         the limits of each operator
contractions.py  limits of matrix products and convolutions
rows.py          limits of the operators along rows: gated units, norms, softmax and sorts
others.py        limits of quantisers, pooling, scatters and lists, and on empty tensors
"""
