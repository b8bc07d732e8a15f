"""Sharing a test's parameters between the quick tier and the slow one."""

import pytest


def slow(*values):
    """One set of parameters, for the slow tier."""
    return pytest.param(*values, marks=pytest.mark.slow)


def quick_sample(values, every):
    """The values of one parameter. The first and each `every`-th after it stay quick."""
    return [slow(value) if i % every else value for i, value in enumerate(values)]
