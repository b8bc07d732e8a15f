"""One thread for the reference's matrix products.

Its matrices are small, and the idle threads of BLAS would spin on the cores of the other workers.
"""

import os
from collections.abc import Callable

#: Importing threadpoolctl sets this, and a backend must not inherit it.
_SET_BY_THE_IMPORT = "KMP_DUPLICATE_LIB_OK"


def limit_blas_threads() -> Callable[[], None]:
    """Limits BLAS to one thread in this process. Returns a function that undoes the limit."""
    was_set = _SET_BY_THE_IMPORT in os.environ
    from threadpoolctl import threadpool_limits

    if not was_set:
        os.environ.pop(_SET_BY_THE_IMPORT, None)
    restore: Callable[[], None] = threadpool_limits(1, "blas").restore_original_limits
    return restore
