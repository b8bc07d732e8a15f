"""For an operator that PyTorch lacks, and that is therefore composed of others."""

import torch


def widened(x: torch.Tensor) -> torch.Tensor:
    """x in float32 or wider, as CANN's kernels compute, so that the result rounds only once."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
