"""A reference or a kernel that is a `torch.nn.Module`.

state.py     its parameters and buffers: which are inputs of a case, and copies of the others
matching.py  which of the kernel's stands for each of the reference's
"""
