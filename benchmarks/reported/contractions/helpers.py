"""Small functions that the bugs in contractions and attention share."""

import numpy as np

from reported.models.helpers import GITHUB, changed

VLLM = GITHUB + "vllm-project/vllm/"


def scrambled_where(right, where):
    """Where `where` holds, each element gets the one before it. This stands in where a report
    says which elements are wrong, but not what they hold."""
    return changed(right, where, np.roll(right[0], 1)) if np.any(where) else None
