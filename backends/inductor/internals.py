"""All that the backend needs of PyTorch's private modules, which any release may change."""

import torch

from opcert.backends.outcome import BackendError

try:
    from torch._dynamo import config as dynamo_config
    from torch._inductor import config as inductor_config
    from torch._inductor import metrics
    from torch._inductor.compile_fx import compile_fx
    from torch.fx.experimental import _config as shapes_config
    from torch.utils._pytree import tree_map_only

    # These are read now, so that a missing one is found at the start.
    _USED = (
        dynamo_config.cache_size_limit,
        dynamo_config.accumulated_cache_size_limit,
        inductor_config.compile_threads,
        metrics.generated_kernel_count,
        shapes_config.use_duck_shape,
    )
except (ImportError, AttributeError) as error:
    raise BackendError(
        f"PyTorch {torch.__version__} lacks a private part that the inductor backend needs "
        f"({error}); the backend is tested with PyTorch 2.13"
    ) from None

__all__ = [
    "compile_fx",
    "dynamo_config",
    "inductor_config",
    "metrics",
    "shapes_config",
    "tree_map_only",
]
