"""Which tensors a reference and its kernel take.

signature.py  the tensors, their dimensions and the limits on those
language.py   a signature from the text of --inputs
text.py       that text as items and words, which errors point at
limits.py     its limits on sizes
slips.py      what is refused in it, because it would test something else
values.py     keeping a tensor's values to what its signature says
"""
