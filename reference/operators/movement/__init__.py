"""Operators that only copy or select elements. Their results are bit-exact.

expand.py, transpose.py   one operator each
reordering.py     Roll and TransposeV2
repeating.py      TensorMove, Fill, BroadcastTo and Tile
padding.py        slicing and padding
joining.py        joining tensors and splitting one
selecting.py      taking each element from one of two sources
constant_like.py  OnesLike and ZerosLike
"""
