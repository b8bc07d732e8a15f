"""Fused kernels, sound and faulty, each beside a plain PyTorch reference.

A model wrote the set without sight of opcert's cases or bounds. The kernels run on the CPU and
mimic the steps of Triton and CUDA kernels. A sound kernel is right over the whole domain of its
problem. A faulty kernel has one fault, and is wrong somewhere in that domain.
"""

from collections.abc import Callable
from dataclasses import dataclass

from opcert.reports.records import Severity


@dataclass(frozen=True)
class Problem:
    """What a kernel must compute, and on which inputs."""

    reference: Callable  # returns a tensor, or a tuple of tensors
    inputs: str  # the domain, as `--inputs` takes it
    example: Callable  # from `draw(*shape)` to the arguments at one usual shape
    dtype: str = "float32"
    backward: bool = False  # whether the gradients count too


@dataclass(frozen=True)
class Kernel:
    """One attempt at a problem. The function's docstring gives its method or its fault."""

    name: str
    function: Callable
    problem: Problem
    severity: Severity | None  # of its fault, if it has one

    @property
    def is_faulty(self):
        return self.severity is not None


KERNELS: list[Kernel] = []


def _register(problem, severity):
    def decorate(function):
        KERNELS.append(Kernel(function.__name__, function, problem, severity))
        return function

    return decorate


def sound(problem):
    """Register a kernel that solves the problem by a legitimate method."""
    return _register(problem, severity=None)


def faulty(problem, severity=Severity.GROSS):
    """Register a kernel that has one fault."""
    return _register(problem, severity)


# Importing a family registers its kernels.
from . import activations, attention, linears, norms, softmaxes, updates  # noqa: E402, F401
