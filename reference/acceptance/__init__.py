"""Which outputs are accepted. expected.py compares an output with the reference's result.

pieced.py does so for a large output, one piece at a time.
profiles.py has the accuracy profiles, and rules.py the tolerances that some of them use.
ordering.py covers operators that sort or pick an extreme, where ties may fall either way.
"""
