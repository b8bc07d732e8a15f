"""Which outputs of a kernel are accepted.

expected.py   `Expected`, which compares an output with the reference's result, and its basic kinds
tolerated.py  the kind for a float that must meet a tolerance; rules.py has the tolerances
pieced.py     the kind for a large output, which is computed one piece at a time
gathered.py   the kind for a large output that repeats a small one; repeats.py has its inputs
sampled.py    the kind for an output of which only some slices are judged
ordering.py   what is accepted from operators that sort or pick an extreme, where values may tie
profiles.py   `Accuracy`: the profile, allowances and flushing that decide how wide the bounds are
"""
