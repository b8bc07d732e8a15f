"""Making sure that a kernel from `torch.compile` runs compiled code in every case."""

import sys
from contextlib import AbstractContextManager, nullcontext
from typing import Any

_UNLIMITED = 1 << 20


def without_recompile_limit() -> AbstractContextManager[Any]:
    """Past its limit of 8 graphs a function runs eagerly, and a check has hundreds of shapes."""
    if not (config := sys.modules.get("torch._dynamo.config")):
        return nullcontext()
    limits = "cache_size_limit", "accumulated_cache_size_limit"
    patch: AbstractContextManager[Any] = config.patch(dict.fromkeys(limits, _UNLIMITED))
    return patch
