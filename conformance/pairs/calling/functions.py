"""Finding a reference or a kernel, and naming it and its errors."""

import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import torch
from torch.nn import Module

from opcert.backends.session.loading import imported
from opcert.backends.torch.internals import uncompiled
from opcert.specs.errors import ExplainedError, InputError, unknown

Function = Callable[..., Any]

_OPCERT = Path(__file__).parents[3]
#: Files whose paths start with one of these are not the user's code, so errors never point at them.
_NOT_THE_USERS = (
    f"{_OPCERT}/conformance/pairs/",
    f"{_OPCERT}/reference/tracing/",
    f"{_OPCERT}/backends/",
    f"{Path(torch.__file__).parent}/",
    "<frozen",
)


def find_function(target: str, folder: Path) -> tuple[Function, ModuleType]:
    """What `file.py:name` or `package.module:name` stands for, and the module that it is in."""
    source, _, name = target.rpartition(":")
    if not source:
        raise InputError(f"name a function in it too, as in {target}:name")
    module = imported(source, folder)
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            public = [k for k, v in vars(value).items() if callable(v) and not k.startswith("_")]
            raise InputError(f"{source}: {unknown('function', part, public)}")
        value = getattr(value, part)
    return callable_of(value, name), module


def callable_of(value: Any, name: str) -> Function:
    """What to call for an object that the user gave. An error calls the object `name`."""
    if isinstance(value, type) and issubclass(value, torch.autograd.Function):
        return value.apply
    owner = getattr(value, "__self__", None)
    if isinstance(owner, Module) and value in (owner.forward, owner.__call__):
        return owner  # so that its parameters are varied
    if isinstance(value, type):
        raise InputError(f"{name} is a class; give an instance of it, or a function")
    if type(value).__module__.startswith("triton"):
        raise InputError(f"{name} is a Triton kernel; name the Python function that launches it")
    if not callable(value):
        raise InputError(f"{name} is a {type(value).__name__}, not a function or a module")
    function: Function = value
    return function


def name_of_function(function: Any) -> str:
    """The name that reports use for a function, a module, a partial or a compiled function."""
    function = uncompiled(function)
    if isinstance(function, partial):
        return name_of_function(function.func)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, type | Module):  # as for the `apply` of an autograd function
        return name_of_function(owner)
    name = getattr(function, "__name__", None) or type(function).__name__
    return str(name).strip("<>")


def identity_of(function: Any) -> str:
    """A text that tells apart two functions of one name, such as two partials or two lambdas.

    It omits the code of a named function, so that it stays the same when a kernel is corrected.
    """
    if isinstance(function, partial):
        return identity_of(function.func) + _stable_text(
            [*function.args, *function.keywords.values()]
        )
    if not isinstance(function, FunctionType):
        return repr(function) if isinstance(function, Module) else name_of_function(function)
    code = function.__code__
    held = list(function.__defaults__ or ())  # the values that the function carries with it
    with suppress(ValueError):  # a variable may have no value yet
        held += [cell.cell_contents for cell in function.__closure__ or ()]
    if code.co_name == "<lambda>":  # which usually only calls the kernel
        held += [code.co_code, *code.co_consts, *code.co_names]
    return function.__qualname__ + _stable_text(held)


def _stable_text(values: Iterable[Any]) -> str:
    """A text of the values that is the same in every run.

    It has only numbers, strings and names, since the repr of another object may show its address.
    """
    plain = (getattr(value, "__qualname__", value) for value in values)
    return repr([value for value in plain if isinstance(value, int | float | str | bytes)])


def summary_of(error: BaseException) -> str:
    """An exception in one line, with the last place in the user's own code."""
    frames = [] if isinstance(error, SyntaxError) else traceback.extract_tb(error.__traceback__)
    users = [frame for frame in frames if not frame.filename.startswith(_NOT_THE_USERS)]
    place = f" ({users[-1].filename}, line {users[-1].lineno})" if users else ""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line}{place}"


@contextmanager
def explaining(what: str) -> Iterator[None]:
    """Turns any exception into an InputError whose message starts with `what`.

    An error that already starts with an option, such as "--inputs:", is left as it is.
    """
    try:
        yield
    except ExplainedError as error:
        if str(error).startswith("--"):
            raise
        raise InputError(f"{what}: {error}") from None
    except (Exception, SystemExit) as error:
        raise InputError(f"{what}: {summary_of(error)}") from error


def outside_inference_mode() -> torch.inference_mode:
    """A context that turns inference mode off.

    In that mode, tensors have no gradients, and do not count their in-place changes.
    """
    return torch.inference_mode(False)


@contextmanager
def quietly(grad_mode: bool = False) -> Iterator[None]:
    """A context that hides warnings, and sets grad mode.

    Odd sizes make PyTorch warn, and a user's pytest settings may turn warnings into errors.
    """
    with warnings.catch_warnings(action="ignore"), torch.set_grad_enabled(grad_mode):
        yield
