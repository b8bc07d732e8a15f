"""The judge is out of the kernel's reach."""

import os
import subprocess
import sys
from contextlib import ExitStack
from functools import cache
from os import _exit

import numpy as np
import pytest
import torch
from kernel_checks import answer, fault, quick
from torch.nn import functional

from opcert.backends.session.shielding import as_the_judge

pytestmark = pytest.mark.usefixtures("in_own_folder")


def flushes():
    return np.float32(2.0**-126) / np.float32(2) == 0


@pytest.fixture
def flushing_turned_off():
    yield
    torch.set_flush_denormal(False)


@pytest.mark.usefixtures("flushing_turned_off")
def test_a_kernel_that_turns_flushing_on_flushes_alone():
    def kernel(x):
        torch.set_flush_denormal(True)
        return x * 3

    assert "flushed-subnormals" in fault(kernel, lambda x: x * 3, "n; n=8")
    assert not flushes()


@pytest.mark.usefixtures("flushing_turned_off")
def test_a_program_that_flushes_has_its_kernel_flush_and_keeps_its_mode():
    torch.set_flush_denormal(True)
    assert "flushed-subnormals" in fault(lambda x: x * 3, lambda x: x * 3, "n; n=8")
    assert flushes()


@pytest.mark.parametrize(
    "leave",
    [
        sys.exit,
        lambda status: os._exit(status),
        lambda status: _exit(status),
        lambda _: pytest.skip(),
    ],
    ids=["sys.exit", "os._exit", "imported by name", "pytest.skip"],
)
def test_an_early_exit_is_a_fault(leave):
    # Not 0, so that if the guard fails, pytest does not seem to have passed.
    assert "exception" in fault(lambda x: leave(3), torch.neg, "n; n=1")


def test_an_exit_from_c_ends_the_program_with_a_failure():
    start = "import ctypes\nfrom opcert.backends.session.shielding import as_the_kernel\n"
    inside, after = "with as_the_kernel(): {}\n".format, "ctypes.CDLL(None).exit(0)"
    ends = [
        subprocess.run([sys.executable, "-c", start + code], capture_output=True)
        for code in (inside(after), inside("pass") + after)
    ]
    assert [end.returncode for end in ends] == [1, 0] and b"nothing has passed" in ends[0].stderr


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_process_that_a_kernel_forks_may_exit():
    with as_the_judge():
        if not (pid := os.fork()):
            os._exit(4)
    assert os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == 4


@pytest.mark.parametrize(
    ("owner", "name", "kernel"),
    [
        (functional, "softsign", lambda x: x.tanh()),
        (functional, "softsign", torch.tanh),
        (torch.nn.Softsign, "forward", lambda *arguments: arguments[-1].tanh()),
    ],
    ids=["a function", "another of PyTorch's", "a layer"],
)
def test_a_kernel_that_installs_itself_is_not_its_own_reference(monkeypatch, owner, name, kernel):
    monkeypatch.setattr(owner, name, kernel)
    with pytest.raises((AssertionError, ValueError), match="has been replaced"):
        quick(kernel, torch.nn.Softsign(), "n; n=1")
    quick(torch.neg, torch.neg, "n; n=1")
    assert getattr(owner, name) is kernel


@pytest.mark.parametrize(
    ("change", "setting"),
    [
        (lambda: torch.set_autocast_enabled("cpu", True), "autocast on cpu"),
        (lambda: torch.set_grad_enabled(False), "grad mode"),
        (lambda: torch.set_default_dtype(torch.half), "the default dtype"),
    ],
)
def test_a_setting_that_a_kernel_leaves_changed_is_a_fault_and_is_put_back(change, setting):
    assert f"it changed {setting}" in fault(lambda x: (change(), -x)[1], torch.neg, "n; n=1")
    assert torch.is_grad_enabled() and torch.get_default_dtype() == torch.float32
    assert not torch.is_autocast_enabled("cpu")


def test_a_kernel_may_not_install_itself_as_a_mode():
    class Doubling(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            return 2 * args[0] if function is torch.erf else function(*args, **(kwargs or {}))

    with ExitStack() as stack:
        install = cache(lambda: stack.enter_context(Doubling()))
        assert "mode was left on" in answer(
            lambda x: (install(), 2 * x)[1], lambda x: torch.erf(x), "n; n<=9"
        )
