"""Each mathematical operation on `Real`s, with the error that is accepted for it, written once.

A built-in operator adapts its attributes onto these, and a rule of tracing/ adapts the arguments of
an ATen operator. tests/reference/tracing/test_front_ends.py checks that the two agree.

elementary.py    exp, log, roots, powers and the circular functions, each with its budget in ULP
elementwise.py   quotients, products, extrema, signs and interpolation
activations.py   Gelu, Swish and the like, in each of their usual forms
slopes.py        their derivatives
scaling.py       scale·x + shift and rounding to a step, in any order of their constants
sums.py          sums and products of exact terms, in any order
reductions.py    the total, mean, product, variance and greatest of values that may carry error
contractions.py  matmul and any other sum of products
windows.py       where the windows of a convolution or a pooling lie
softmax.py       softmax in one pass or in several, its logarithm and its gradient
attention.py     scaled dot-product attention
norms.py         layer and RMS norm, and their gradients

Two forms recur. A `Real` computes its bounds only when they are asked for, so a primitive gives it
a function for that:

    def bounds(select): ...  gives a list of intervals (lo, hi) for the elements that `select`
                             picks. A right result lies in at least one of them.
    def settle(): ...        gives one interval for all elements at once, as (lo, hi, open). A step
                             that mixes elements, such as a sum, needs this form.

u is the largest relative error of one rounding. An *open* element is not judged.
"""
