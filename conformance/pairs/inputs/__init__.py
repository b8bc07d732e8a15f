"""Which tensors a reference and its kernel take, and the text of --inputs that says so.

signature.py  the tensors, the scalars, and the sizes that each dimension may have
allowed.py    those sizes
values.py     keeping a tensor's values to what its signature says

language.py   a signature from the text, which the files below read part by part
items.py      the text as a list of tensors, scalars and limits
tensors.py    one tensor: its options follow its axes, which reference/domain/axes.py reads
arguments.py  which parameter of the reference gets each tensor and scalar
limits.py     the limits on sizes
slips.py      text that is refused, because it would test something else than it seems to
"""
