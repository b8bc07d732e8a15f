"""The built-in operators, with one folder for each family, and shared/ for what several use.

Every module below this folder is imported, and declares the operators that it defines.
../catalogue/ has their default entries, and ../tiling/ the calls that CANN refuses.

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
(rng, *inputs, **attrs)      An aim. It gives new values for some inputs, by name or by position.
(rng, count, length, dtype)  A pattern: `count` rows of hard values. `in_rows` makes it an aim.
(*inputs, **attrs)           For `valid=`. It replaces values that no kernel may be given.
(dtype, **attrs)             For `landmarks=`: the inputs at which the behaviour changes.
(entry)                      For `refuses=`: why an entry cannot be tested. Or, in an `Attr`, a
                             value that depends on the entry.

../declaration.py has every argument of `@operator`, and ../domain/forms.py the parts of a `Form`.
"""
