"""The Foreach operators, which do the same to each tensor of a list.

table.py       the elementwise ones, mostly with the formulas of the other families
formulas.py    the formulas that only they have
wrapper.py     turns a formula for one tensor into a declaration for lists
lists.py       the shapes of the tensors in a list
joining.py     puts small tensors end to end, so that a formula runs only once
reductions.py  ForeachNorm and ForeachNonFiniteCheckAndUnscale
rounding.py    ForeachRoundOffNumber
"""
