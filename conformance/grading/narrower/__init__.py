"""Whether narrower arithmetic, such as a 16-bit step or a short polynomial, explains an error.

sizes.py       how large the errors are that rounding typically causes
controls.py    the failing case again, with other values
explained.py   what those two show together
exact_data.py  faults of logic whose errors are as small as rounding
causes.py      whether an allowance that accepts an error is also its cause
"""
