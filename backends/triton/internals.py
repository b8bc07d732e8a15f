"""All the private names that opcert looks up in Triton, any of which a release may change.

Nothing is looked up when this module is imported, since Triton may not be installed.
`require_interpreter` checks every name before any kernel is interpreted.

A patch is made and applied like this:

    with patched([Private.FMA.wrapped_by(wrapper)]):
        ...  # Triton's create_fma(*args) now calls wrapper(its own create_fma, *args)
"""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from opcert.backends.base import Unsupported
from opcert.specs.dtypes import Array

_JIT = "triton.runtime.jit"
_AUTOTUNER = "triton.runtime.autotuner"
_INTERPRETER = "triton.runtime.interpreter"
_COMPILER = "triton.compiler.compiler"
#: The versions whose interpreters opcert is tested with. Older ones have more faults, such as a
#: store that ignores a scalar mask. A newer one may touch memory in a way that is not checked.
TESTED_VERSIONS = ("3.6", "3.7", "3.8", "3.9")
_MISSING = object()


class Private(Enum):
    """A private name of Triton's. Each value is a module, and a dotted path inside that module."""

    ANY_KERNEL = _JIT, "KernelInterface"
    COMPILED_KERNEL = _JIT, "JITFunction"
    RUN_COMPILED = _JIT, "JITFunction.run"
    PACK_ARGUMENTS = _JIT, "JITFunction._pack_args"
    MAKE_BINDER = _JIT, "create_function_from_signature"
    TYPE_OF_ANNOTATION = _JIT, "_normalize_ty"

    ACTIVE_DRIVER = "triton.runtime.driver", "driver._active"
    ALLOCATOR = "triton.runtime._allocation", "_allocator"
    OUT_OF_RESOURCES = "triton.runtime.errors", "OutOfResources"
    TARGET = _COMPILER, "GPUTarget"
    MAKE_BACKEND = _COMPILER, "make_backend"
    SOURCE = _COMPILER, "ASTSource"
    IR = _COMPILER, "ir"
    #: Its module keeps functions of the language, so it must be imported before those are patched.
    FRONT_END = "triton.compiler.code_generator", "ast_to_ttir"
    COMPILATION_ERROR = "triton.compiler.errors", "CompilationError"

    AUTOTUNER = _AUTOTUNER, "Autotuner"
    TIME_CONFIGURATION = _AUTOTUNER, "Autotuner._bench"

    INTERPRETED_KERNEL = _INTERPRETER, "InterpretedFunction"
    RUN_INTERPRETED = _INTERPRETER, "InterpretedFunction.run"
    REWRITTEN_KERNELS = _INTERPRETER, "InterpretedFunction.rewritten_fn"
    COMPILE_TREE = _INTERPRETER, "FunctionRewriter._compile_and_exec"
    RUN_GRID = _INTERPRETER, "GridExecutor.__call__"
    COPY_TO_HOST = _INTERPRETER, "GridExecutor._init_args_hst"
    COPY_BACK = _INTERPRETER, "GridExecutor._restore_args_dev"
    CONVERT_ARGUMENT = _INTERPRETER, "_implicit_cvt"
    OPTIONS = _INTERPRETER, "interpreter_builder.options"
    PATCH_LANGUAGE = _INTERPRETER, "_patch_lang"
    PATCH_TENSOR_CLASS = _INTERPRETER, "_patch_lang_tensor"
    NUMPY_DTYPE = _INTERPRETER, "_get_np_dtype"
    CONVERT_FLOAT = _INTERPRETER, "_convert_float"

    HANDLE = _INTERPRETER, "TensorHandle"
    INIT_HANDLE = _INTERPRETER, "TensorHandle.__init__"

    LOAD = _INTERPRETER, "_interpreter.load"
    STORE = _INTERPRETER, "_interpreter.store"
    ATOMIC_CAS = _INTERPRETER, "_interpreter.atomic_cas"
    ATOMIC_RMW = _INTERPRETER, "_interpreter.atomic_rmw"

    BUILDER = _INTERPRETER, "InterpreterBuilder"
    SET_GRID = _INTERPRETER, "InterpreterBuilder.set_grid_dim"
    START_PROGRAM = _INTERPRETER, "InterpreterBuilder.set_grid_idx"
    CAST = _INTERPRETER, "InterpreterBuilder.cast_impl"
    BINARY = _INTERPRETER, "InterpreterBuilder.binary_op"
    TERNARY = _INTERPRETER, "InterpreterBuilder.ternary_op"
    ADD = _INTERPRETER, "InterpreterBuilder.create_add"
    SUBTRACT = _INTERPRETER, "InterpreterBuilder.create_sub"
    MINIMUM = _INTERPRETER, "InterpreterBuilder.create_minnumf"
    MAXIMUM = _INTERPRETER, "InterpreterBuilder.create_maxnumf"
    CLAMP = _INTERPRETER, "InterpreterBuilder.create_clampf"
    FMA = _INTERPRETER, "InterpreterBuilder.create_fma"
    DOT = _INTERPRETER, "InterpreterBuilder.create_dot"
    HIGH_PRODUCT = _INTERPRETER, "InterpreterBuilder.create_umulhi"
    HISTOGRAM = _INTERPRETER, "InterpreterBuilder.create_histogram"
    ATOMIC = _INTERPRETER, "InterpreterBuilder.create_atomic_rmw"
    ATOMIC_STORE = _INTERPRETER, "InterpreterBuilder.create_atomic_store"
    COMPARE_AND_SWAP = _INTERPRETER, "InterpreterBuilder.create_atomic_cas"
    MASKED_LOAD = _INTERPRETER, "InterpreterBuilder.create_masked_load"
    MASKED_STORE = _INTERPRETER, "InterpreterBuilder.create_masked_store"
    POINTER_TO_INTEGER = _INTERPRETER, "InterpreterBuilder.create_ptr_to_int"
    ALL_ONES = _INTERPRETER, "InterpreterBuilder.get_all_ones_value"
    SCALED_DOT = _INTERPRETER, "InterpreterBuilder.create_dot_scaled"
    BFLOAT16_CONSTANT = _INTERPRETER, "InterpreterBuilder.get_bf16"

    MIN_OR_MAX = _INTERPRETER, "ReduceOps.min_max"
    SUM = _INTERPRETER, "ReduceOps.sum"
    CUSTOM_REDUCE = _INTERPRETER, "ReduceOps.generic_reduce"
    CUMSUM = _INTERPRETER, "ScanOps.cumsum"
    CUMPROD = _INTERPRETER, "ScanOps.cumprod"
    CUSTOM_SCAN = _INTERPRETER, "ScanOps.generic_scan"

    def __init__(self, module: str, path: str) -> None:
        self._module = module
        self._path = path

    def exists(self) -> bool:
        return self._found(self._path.split(".")) is not _MISSING

    def get(self) -> Any:
        """What has this name at present. Raises Unsupported if nothing has."""
        value = self._found(self._path.split("."))
        if value is _MISSING:
            raise Unsupported(f"this version of Triton has no {self._module}.{self._path}")
        return value

    def replaced_by(self, replacement: Any) -> "Patch":
        """A patch that gives this name another value. `patched` applies it."""
        *owner, name = self._path.split(".")
        return Patch(self._found(owner), name, replacement)

    def wrapped_by(self, wrapper: Callable[..., Any]) -> "Patch":
        """A patch after which a call of this function runs `wrapper(original, *args, **kwargs)`."""
        original = self.get()

        def replacement(*args: Any, **kwargs: Any) -> Any:
            return wrapper(original, *args, **kwargs)

        return self.replaced_by(replacement)

    def _found(self, names: list[str]) -> Any:
        """The object at this path in the module, or `_MISSING`."""
        value: Any = sys.modules.get(self._module) or import_module(self._module)
        for name in names:
            value = getattr(value, name, _MISSING)
        return value


#: Some of the supported versions lack these.
_OPTIONAL = (Private.SCALED_DOT, Private.BFLOAT16_CONSTANT, Private.ATOMIC_STORE)


def is_triton_imported() -> bool:
    return _JIT in sys.modules


@cache
def require_interpreter() -> None:
    """Raises Unsupported unless this Triton's interpreter has been tested, and has every name."""
    version = import_module("triton").__version__
    if ".".join(version.split(".")[:2]) not in TESTED_VERSIONS:
        raise Unsupported(
            f"opcert cannot vouch for the interpreter of Triton {version}. Use a GPU, or Triton "
            f"{TESTED_VERSIONS[0]} to {TESTED_VERSIONS[-1]}. PyTorch 2.10 was the first with 3.6"
        )
    for name in Private:
        if name not in _OPTIONAL:
            name.get()


@cache
def language() -> Any:
    """The module that kernels import as `tl`."""
    return import_module("triton.language")


def new_handle(data: Array, dtype: Any) -> Any:
    """The interpreter's record of a value: a NumPy array as `data`, and Triton's `dtype`."""
    return _handle_class()(data, dtype)


@cache
def _handle_class() -> Any:
    return Private.HANDLE.get()


class Patch(NamedTuple):
    owner: Any
    name: str
    replacement: Any


@contextmanager
def patched(patches: Iterable[Patch]) -> Iterator[None]:
    """Inside, each name has its replacement. A patch may also add a name."""
    originals = []
    try:
        for owner, name, replacement in patches:
            originals.append((owner, name, getattr(owner, name, _MISSING)))
            setattr(owner, name, replacement)
        yield
    finally:
        for owner, name, original in reversed(originals):
            if original is _MISSING:
                delattr(owner, name)
            else:
                setattr(owner, name, original)
