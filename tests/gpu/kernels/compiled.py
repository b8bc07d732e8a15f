"""Kernels for 2·x that are made by torch.compile."""

import torch


@torch.compile
def right(x):
    return 2 * x


@torch.compile(dynamic=False)
def wrong_when_large(x):
    """As if the compiler had a fault, which eager mode lacks."""
    return (3 if torch.compiler.is_compiling() and x.numel() == 24 else 2) * x
