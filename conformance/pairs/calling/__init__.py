"""Finding a reference or a kernel, and calling it on the tensors of a case.

functions.py       finding a function or a module, and naming it and its errors
convention.py      calling either with a flat list of tensors in and out
plain.py           calling the reference on placeholders, to learn what it takes and returns
nesting.py         the tuples, dicts and Nones that hold the tensors of a result
torch_settings.py  grad mode and the like, which a call must leave as they were
on_the_host.py     keeping a reference on the CPU, though its code names a GPU
"""
