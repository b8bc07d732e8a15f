"""Operators that only copy or select elements. Their results must match bit for bit.

joining.py     Concat, Pack, Unpack and Split
padding.py     Slice, Pad and MirrorPad
slicing.py     StridedSlice
reordering.py  Transpose and Roll
repeating.py   Fill, Expand, BroadcastTo, Tile and plain copies
selecting.py   Select, MaskedFill, Tril and Triu
"""
