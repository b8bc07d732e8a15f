"""Which outputs are accepted.

expected.py  `Expected`: what is accepted for one output, and the comparison with it
profiles.py  the accuracy profiles, such as `standard` and `relaxed`
rules.py     tolerances such as rtol and atol, which some profiles use
ordering.py  what is accepted from operators that sort or pick an extreme, where ties are free
"""
