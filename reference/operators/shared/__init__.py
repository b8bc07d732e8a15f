"""What several families of operators use. It declares no operator.

cann.py      CANN's chips, its numbers for dtypes, and the attributes that its entries fix
operands.py  the kinds of dtype that operands may have, and conversions of them
shapes.py    small steps of shape families
values.py    small parts of landmarks and aims
"""
