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

`x.value` is the exact result. These keep it, and change only what is accepted:

    y.within(f, *operands)  allows an absolute error of f(*operands) more
    y.within_roundings(n)   allows n more roundings: a relative error of about n·u
    y.within_ulps(n)        allows n more ULP
    y.maybe_stored(dtype)   allows y to be rounded into a dtype
    y.clamp(low, high)      cuts the bounds to a range that no right result leaves
    y.open_where(mask)      leaves some elements *open*, which means that they are not judged
    either(y, z)            accepts what y or z accepts, but nothing between
    also(y, mask, z)        accepts z too, where the mask is set

Inside `bounds`, `select(array)` takes the picked elements of an array, and `x.hull(select)` is one
interval around all of x's. `x.as_operand(select)` is the same after x may have been rounded.
`select.span(values)` is the least interval that contains some values.

u is the largest relative error of one rounding, so 1 ULP is at most 2u. The last rounding of a
result is added by whatever uses it, so primitives omit it. "Open:" in a docstring lists the
elements that are left open. `x.is_exact` says that x carries no error, as an input does.
"""
