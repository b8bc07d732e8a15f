"""Which Triton kernels a function's code refers to, even in branches that it never takes."""

import builtins
import dis
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

#: The code of these packages is not the kernel's own, though an object of theirs may hold that.
_LIBRARIES = {"torch", "triton", "numpy", "opcert", "pytest", "_pytest", *sys.stdlib_module_names}
_DEFINES_KERNELS = re.compile(rb"^\s*@(triton\.)?jit\b", re.MULTILINE)
_CUDA_SOURCE = re.compile(rb"""cuda_sources\s*=|\w\.cu["']""")
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
#: A closure may hold a whole data set, so the search looks at no more objects than this.
_MOST_OBJECTS = 20_000


@dataclass(frozen=True)
class References:
    #: The names of the kernels that it refers to, and that exist by now.
    kernels: frozenset[str]
    #: Whether it refers to any, counting those that a branch or an import has yet to define.
    has_kernels: bool
    #: Whether it asks if a tensor is on a GPU.
    has_guard: bool
    #: Whether it can fall back from CUDA source in its own file, which only a GPU can run.
    may_skip_cuda: bool


def references_of(start: object) -> References:
    waiting, seen = [start], {id(start)}
    for value in waiting:
        for other in _named_by(value) if len(waiting) < _MOST_OBJECTS else ():
            if id(other) not in seen:
                seen.add(id(other))
                waiting.append(other)
    kernels = frozenset(name_of_kernel(value) for value in waiting if _is_kernel(value))
    own = [value for value in waiting if isinstance(value, FunctionType) and _is_own(value)]
    has_guard = any("is_cuda" in _names_in(function) for function in own)
    has_kernels = bool(kernels) or any(map(_brings_kernels, own))
    return References(kernels, has_kernels, has_guard, any(map(_may_skip_cuda, own)))


def name_of_kernel(kernel: Any) -> str:
    """An autotuner and the like hold the kernel as `fn`, as a kernel holds its function."""
    return name_of_kernel(kernel.fn) if hasattr(kernel, "fn") else str(kernel.__name__)


def _is_kernel(value: object) -> bool:
    compiler = sys.modules.get("triton.runtime.jit")
    return compiler is not None and issubclass(type(value), compiler.KernelInterface)


def _is_own(definition: Any) -> bool:
    return str(definition.__module__).partition(".")[0] not in _LIBRARIES


def _named_by(value: Any) -> Iterator[object]:
    """What calling or using this value may reach."""
    if _is_kernel(value):
        return
    if isinstance(value, FunctionType):
        yield from _named_by_function(value)
    elif isinstance(value, MethodType):
        yield from (value.__func__, value.__self__)
    elif isinstance(value, staticmethod | classmethod):
        yield value.__func__
    elif isinstance(value, partial):
        yield from (value.func, *value.args, *value.keywords.values())
    elif isinstance(value, dict):
        yield from list(value.values())[:_MOST_OBJECTS]
    elif isinstance(value, list | tuple):
        yield from value[:_MOST_OBJECTS]
    elif isinstance(value, type):
        yield from (vars(kind).copy() for kind in value.__mro__ if _is_own(kind))
    elif not isinstance(value, ModuleType) and (callable(value) or _is_own(type(value))):
        yield from (type(value), getattr(value, "__dict__", None))


def _named_by_function(function: FunctionType) -> Iterator[object]:
    held: list[object] = [function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable may have no value yet
            held.append(cell.cell_contents)
    if _is_own(function):
        names = _names_in(function)
        held += _custom_operators(names)
        held += [function.__globals__[name] for name in names & function.__globals__.keys()]
        held += filter(None, map(_module_from, _files_imported_by(function)))
        for value in held:  # of a module, only the attributes that the code names
            if isinstance(value, ModuleType) and value.__name__.partition(".")[0] not in _LIBRARIES:
                named = (vars(value)[name] for name in names & vars(value).keys())
                held += [one for one in named if all(one is not known for known in held)]
    yield from held


def _custom_operators(names: set[str]) -> list[object]:
    """The definitions of those that code with these names may call, as `torch.ops.library.name`."""
    registry = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return [one for name, one in list(registry.items()) if {"ops", *name.split("::")} <= names]


def _brings_kernels(function: FunctionType) -> bool:
    """Whether it refers to kernels that are defined or imported in a branch that has not run."""
    if {"triton", "jit"} <= _names_in(function):
        return True
    files = [file for file in _files_imported_by(function) if not _module_from(file)]
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    if read - function.__globals__.keys() - vars(builtins).keys():  # as after an import that failed
        files.append(Path(function.__code__.co_filename))
    for file in files:
        source = file.read_bytes() if file.is_file() else b""
        if _DEFINES_KERNELS.search(source):
            return True
        siblings = (file.with_name(f"{name.decode()}.py") for name in _IMPORT.findall(source))
        files += [sibling for sibling in siblings if sibling not in files]
    return False


def _may_skip_cuda(function: FunctionType) -> bool:
    """It asks for a GPU, or reads a global that is None, as an extension that did not build is."""
    names, file = _names_in(function), Path(function.__code__.co_filename)
    is_unbuilt = any(function.__globals__.get(name, ...) is None for name in names)
    asks = not names.isdisjoint(["is_cuda", "is_available"])
    return (asks or is_unbuilt) and file.is_file() and bool(_CUDA_SOURCE.search(file.read_bytes()))


def _names_in(function: FunctionType) -> set[str]:
    return {name for code in _codes(function.__code__) for name in code.co_names}


def _files_imported_by(function: FunctionType) -> set[Path]:
    """The sources that its own body imports, but for those of libraries. This imports nothing."""
    own, files = Path(function.__code__.co_filename).absolute(), set()
    for code in _codes(function.__code__):
        steps = list(dis.get_instructions(code))
        # An import is preceded by its number of leading dots, and by the names that it takes.
        for dots, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname != "IMPORT_NAME" or step.argval.partition(".")[0] in _LIBRARIES:
                continue
            level, path = dots.argval, step.argval.replace(".", "/")
            anywhere = [own.parent, *map(Path, sys.path)]
            for folder in own.parents[level - 1 : level] if level else anywhere:
                place = Path(folder, path)
                files |= {Path(f"{place}.py"), place / "__init__.py"}
                files |= {place / f"{item}.py" for item in taken.argval or ()}
    return {file.resolve() for file in files if file.is_file()}


def _module_from(file: Path) -> ModuleType | None:
    modules = (one for one in list(sys.modules.values()) if type(one) is ModuleType)
    return next((one for one in modules if vars(one).get("__file__") == str(file)), None)


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
