"""Elementwise operators of two or more tensors.

arithmetic.py  sums, products, extremes and clipping
division.py    quotients and remainders
powers.py      Pow, Atan2 and Xlogy
scaled.py      a term plus a scaled term: Axpy, Addcmul, Addcdiv and Lerp
addr.py        Addr, a matrix plus an outer product
comparison.py  comparisons and logic
integers.py    bitwise operators and Gcd
aims.py        the hard pairs of operands that they share
"""
