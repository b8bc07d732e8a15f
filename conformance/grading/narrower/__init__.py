"""Whether narrower arithmetic, such as a 16-bit step or a short polynomial, explains an error.

explained.py   the answer for each wrong element. Start here; it draws on the next five
sizes.py       how large the errors are that rounding typically causes
bounds.py      whether an error is within the worst case of narrower arithmetic
ordinary.py    what the kernel's errors are like on ordinary values
steps.py       results that jump, such as those of rounding and of comparisons
controls.py    running the failing case again, with other values
exact_data.py  faults of logic whose errors are as small as rounding
causes.py      whether an allowance that accepts an error is also its cause
"""
