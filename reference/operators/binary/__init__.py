"""Elementwise operators of two or more tensors, which broadcast against each other.

arithmetic.py  sums, products, minimum and maximum
division.py    quotients and remainders
powers.py      Pow, Atan2 and Xlogy
comparison.py  comparisons and logic
integers.py    bitwise operators and Gcd
scaled.py      a term plus a scaled term, such as Addcmul and Lerp
addr.py        Addr, a matrix plus a scaled outer product
operands.py    what these modules share
"""
