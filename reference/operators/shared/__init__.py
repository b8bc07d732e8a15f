"""What several families of operators use. It declares no operator.

cann.py      CANN's chips and its numbers for dtypes
operands.py  the kinds of dtype that operands may have, and conversions of them
shapes.py    small steps of shape families
values.py    small parts of landmarks and aims
"""
