"""Which Triton kernels a function's code refers to, even in branches that it never takes.

A solution may have a Triton kernel and a fallback, as in `kernel(x) if x.is_cuda else x.exp()`. If
only the fallback ran, a pass says nothing about the kernel. So opcert finds the kernels that the
code could launch, and compares them with those that it did launch.

The search runs no code. From the function, it follows globals, closures, attributes and imports,
and it reads source files for kernels that have not been defined yet.
"""

import builtins
import dis
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from opcert.backends.triton.internals import Private, is_triton_imported

#: The code of these packages is not the user's, though one of their objects may hold a user's.
_LIBRARIES = {"torch", "triton", "numpy", "opcert", "pytest", "_pytest", *sys.stdlib_module_names}
_DEFINES_KERNELS = re.compile(rb"^\s*@(triton\.)?jit\b", re.MULTILINE)
_CUDA_SOURCE = re.compile(rb"""cuda_sources\s*=|\w\.cu["']""")
_IMPORT = re.compile(rb"^\s*(?:from|import)\s+(\w+)", re.MULTILINE)
#: A closure may hold a whole data set, so the search looks at no more objects than this.
_MOST_OBJECTS = 20_000


@dataclass(frozen=True)
class References:
    """What a function's code refers to, directly or through other functions and objects."""

    #: The names of the kernels that exist by now.
    kernels: frozenset[str]
    #: Whether there are any, counting those that a branch or an import has yet to define.
    has_kernels: bool
    #: Whether the code asks if a tensor is on a GPU.
    has_guard: bool
    #: Whether the code can fall back from CUDA source in its own file, which only a GPU can run.
    may_skip_cuda: bool


def references_of(start: object) -> References:
    reached = _reachable_from(start)
    kernels = frozenset(name_of_kernel(value) for value in reached if _is_kernel(value))
    functions = [value for value in reached if isinstance(value, FunctionType) and _is_users(value)]
    return References(
        kernels,
        has_kernels=bool(kernels) or any(map(_may_define_kernels, functions)),
        has_guard=any("is_cuda" in _names_in(function) for function in functions),
        may_skip_cuda=any(map(_may_skip_cuda, functions)),
    )


def name_of_kernel(kernel: Any) -> str:
    """An autotuner and the like hold the kernel as `fn`, as a kernel holds its function."""
    return name_of_kernel(kernel.fn) if hasattr(kernel, "fn") else str(kernel.__name__)


def _reachable_from(start: object) -> list[object]:
    """`start` and every object that it leads to, breadth first, up to about `_MOST_OBJECTS`."""
    reached, seen = [start], {id(start)}
    for value in reached:  # the list grows meanwhile
        if len(reached) >= _MOST_OBJECTS:
            break
        for other in _named_by(value):
            if id(other) not in seen:
                seen.add(id(other))
                reached.append(other)
    return reached


def _is_kernel(value: object) -> bool:
    return is_triton_imported() and issubclass(type(value), _kernel_class())


@cache
def _kernel_class() -> Any:
    return Private.ANY_KERNEL.get()


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _is_users(function_or_class: Any) -> bool:
    """Whether a function or class is the user's own, and not a library's."""
    return not _is_library(str(function_or_class.__module__))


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
        yield from (vars(kind).copy() for kind in value.__mro__ if _is_users(kind))
    elif not isinstance(value, ModuleType) and (callable(value) or _is_users(type(value))):
        yield from (type(value), getattr(value, "__dict__", None))


def _named_by_function(function: FunctionType) -> Iterator[object]:
    """The objects that a function can reach directly.

    Those are its defaults, attributes and closure. For a user's function they are also the globals,
    custom operators and modules that its code names.
    """
    held: list[object] = [function.__defaults__, function.__kwdefaults__, vars(function)]
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # a variable may have no value yet
            held.append(cell.cell_contents)
    if _is_users(function):
        names = _names_in(function)
        held += _custom_operators(names)
        held += [function.__globals__[name] for name in names & function.__globals__.keys()]
        held += filter(None, map(_module_from, _files_imported_by(function)))
        _add_attributes_of_modules(held, names)
    yield from held


def _add_attributes_of_modules(held: list[object], names: set[str]) -> None:
    """Of each user's module in the list, adds the attributes that the code names."""
    for value in held:  # the list grows meanwhile, since a module may hold a module
        if not isinstance(value, ModuleType) or _is_library(value.__name__):
            continue
        for name in names & vars(value).keys():
            attribute = vars(value)[name]
            if not any(attribute is known for known in held):
                held.append(attribute)


def _custom_operators(names: set[str]) -> list[object]:
    """The custom operators that code with these names may call, as `torch.ops.library.name`."""
    registry = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return [
        definition
        for full_name, definition in list(registry.items())
        if {"ops", *full_name.split("::")} <= names
    ]


def _may_define_kernels(function: FunctionType) -> bool:
    """Whether a branch of the function that has not run would define or import kernels."""
    if {"triton", "jit"} <= _names_in(function):
        return True
    files = [file for file in _files_imported_by(function) if not _module_from(file)]
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    globals_read = {step.argval for step in steps if step.opname == "LOAD_GLOBAL"}
    undefined = globals_read - function.__globals__.keys() - vars(builtins).keys()
    if undefined:  # as after an import that failed
        files.append(Path(function.__code__.co_filename))
    for file in files:  # the list grows meanwhile, by the files that these import
        source = file.read_bytes() if file.is_file() else b""
        if _DEFINES_KERNELS.search(source):
            return True
        siblings = (file.with_name(f"{name.decode()}.py") for name in _IMPORT.findall(source))
        files += [sibling for sibling in siblings if sibling not in files]
    return False


def _may_skip_cuda(function: FunctionType) -> bool:
    """Whether the function's file has CUDA source, and the function has a way around it."""
    names = _names_in(function)
    asks_for_a_gpu = not names.isdisjoint(["is_cuda", "is_available"])
    # An extension that did not build is usually left as a global that is None.
    reads_none = any(
        function.__globals__[name] is None for name in names & function.__globals__.keys()
    )
    if not (asks_for_a_gpu or reads_none):
        return False
    file = Path(function.__code__.co_filename)
    return file.is_file() and bool(_CUDA_SOURCE.search(file.read_bytes()))


def _names_in(function: FunctionType) -> set[str]:
    """Every global, attribute and module name in the code of a function and its inner ones."""
    return {name for code in _codes(function.__code__) for name in code.co_names}


def _files_imported_by(function: FunctionType) -> set[Path]:
    """The user's files that the function's body imports. This imports nothing."""
    source = Path(function.__code__.co_filename).absolute()
    files = set()
    for dots, module, taken_names in _imports_in(function):
        if _is_library(module):
            continue
        if dots:  # a relative import: one dot is the file's own folder, and two its parent
            folders = list(source.parents[dots - 1 : dots])
        else:
            folders = [source.parent, *map(Path, sys.path)]
        for folder in folders:
            place = Path(folder, module.replace(".", "/"))
            files |= {Path(f"{place}.py"), place / "__init__.py"}
            files |= {place / f"{name}.py" for name in taken_names}
    return {file.resolve() for file in files if file.is_file()}


def _imports_in(function: FunctionType) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """For each import: its number of leading dots, its module, and the names that it takes."""
    for code in _codes(function.__code__):
        steps = list(dis.get_instructions(code))
        # The two instructions before IMPORT_NAME load the number of dots and the names.
        for dots, taken, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                yield dots.argval, step.argval, taken.argval or ()


def _module_from(file: Path) -> ModuleType | None:
    """The module of this file, if it has been imported."""
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and vars(module).get("__file__") == str(file):
            return module
    return None


def _codes(code: CodeType) -> Iterator[CodeType]:
    """A function's code, and that of the functions inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)
