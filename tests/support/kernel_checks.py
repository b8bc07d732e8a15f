"""`check_kernel` at its quickest level."""

from functools import partial

import pytest

from opcert.conformance import check_kernel

quick = partial(check_kernel, level="smoke")


def answer(*arguments, **options):
    """What it says of a kernel that does not pass."""
    with pytest.raises(AssertionError) as raised:
        quick(*arguments, **options)
    return str(raised.value)


def fault(*arguments, **options):
    text = answer(*arguments, **options)
    assert "nonconformant" in text.splitlines()[0], text
    return text


def no_verdict(*arguments, **options):
    text = answer(*arguments, **options)
    assert "no verdict" in text.splitlines()[0], text
    return text
