"""The built-in operators, with one folder for each family, and shared/ for what several use.

Every module below this folder is imported, and declares the operators that it defines.
Most follow the definitions of CANN, the software stack of Huawei's Ascend chips. ../catalogue/ has
their default entries, and ../tiling/ the valid calls that CANN refuses.

How to read a declaration:

    @operator(
        "Cumsum",                                    the name that spec files use
        shapes=Shapes(_x_and_axis, ranks=ANY_RANK),  the shape family
        attrs={"reverse": Attr(False, True)},        the default, and then other values to test
        aims={"visible terms": ...},                 named ways to make hard values
        filler="visible terms",                      the aim for the cases that test a shape
    )
    def cumsum(x, axis, reverse): ...                the right result

The function's parameters are the inputs in order, and the attributes. Those named `in_dtype`,
`out_dtype`, `dtypes`, `precision` or `entry` are neither: opcert fills them in. A float input is a
`Real`, whose arithmetic gives the accepted error too. The docstring is the operator's row in
docs/reference/operators.md. There, "Open:" lists the elements for which any result is accepted, and
u is the largest relative error of one rounding. `@pointwise`, `@unmixed` and `@moving` are
`@operator` with some arguments already set.

A declaration's helpers stand above it. Their parameters tell which kind they are:

(shape, draw) -> Form        A shape family. opcert picks one main shape, and this gives an item
                             for each input, in order. `Data` is filled by opcert, `Index` has the
                             values that are given here, and None is left out. `draw` makes every
                             other choice: the first argument is only the name of the question, and
                             an option that is listed twice comes twice as often in random cases.
                             `draw.given(i)` says whether this case has optional input i, and
                             `draw.degenerate` whether the backend takes empty tensors.
(rng, *inputs, **attrs)      An aim. It gives new values for some inputs, by name or by position,
                             or {} to change none. opcert rounds float64 values into the input's
                             dtype, and moves half by 1 ULP, unless the aim is the filler.
(rng, count, length, dtype)  A pattern: `count` rows of hard values. `in_rows` makes it an aim.
(*inputs, **attrs)           For `valid=`. It replaces values that no kernel may be given.
(dtype, **attrs)             For `landmarks=`: the inputs at which the behaviour changes.
(entry)                      For `refuses=`: why an entry cannot be tested. Or, in an `Attr`, a
                             value that depends on the entry.

Each of + - * / on a `Real` is one step that a kernel may round. Its other common uses are:

x.value                the exact values, as a plain array
x.exactly(v)           the values v as a `Real` of x's precision, with no error
x.lift(v)              the same, but it does not copy x's open elements
constant(v, x)         as `lift`, but a kernel may round v to its working precision first
x.moved(f)             x rearranged by the NumPy function f, which adds no error
y.within_ulps(n)       y, with n more ULP of error accepted; `within_roundings` counts roundings
y.maybe_stored(dtype)  y, which a kernel may or may not have rounded to that dtype
y.open_where(mask)     y, with the masked elements not judged
y.settled()            three arrays: y's lower bounds, its upper bounds, and where it is open
either(y, z)           accepts a result that y or z accepts; `also(y, mask, z)` adds z only in mask

../declaration.py has every argument of `@operator`, ../domain/forms.py the parts of a `Form`, and
../arithmetic/real.py the rest of `Real`.
"""
