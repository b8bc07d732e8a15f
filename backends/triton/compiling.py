"""Compiling a kernel for an H100 with no GPU, and reading what compiled code does to floats.

Triton compiles a kernel anew for each *variant*: each set of argument types and constants. Its
front end, which finds nearly all errors, takes milliseconds, and runs for every variant. The later
stages take up to seconds. They run once for each set of operations that the front end gives.

The stages are called here, since `triton.compile` first spends a second on the key of its cache.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property
from importlib import import_module
from types import SimpleNamespace
from typing import Any

from opcert.backends.base import Unsupported
from opcert.backends.torch import h100
from opcert.backends.triton.driver import target
from opcert.backends.triton.internals import Patch, Private, language, patched
from opcert.specs.allowances import Allowance

#: In PTX, an instruction that takes a subnormal for zero, as an atomic sum of float32 always does.
#: An `fma` is left out, since the logarithm has one that no subnormal reaches.
_FLUSHES = re.compile(r"\s(?!fma\.)[\w.]+\.ftz\b|\s(?:atom|red)\.global\S*\.add\S*\.f32\b")
#: In Triton's IR, a product of float32 matrices that rounds them to TF32.
_TF32_DOT = re.compile(r"tt\.dot .*inputPrecision = tf32\b.*?: tensor<[\dx]+f32>")
#: In Triton's IR, an operation other than plain arithmetic, control flow and changes of shape.
_OPERATION = re.compile(
    r'\bmath\.\w+|symbol = "\w+"|asm "[^"]*"|inputPrecision = \w+'
    r"|\btt\.(?:dot|atomic|reduce|scan|fp_to_fp|precise|descriptor|gather|histogram|make_tensor_desc)\w*"
)
_FLOAT_TYPE = re.compile(r"b?f\d+\w*(?=>)")
_SCRATCH_ALIGNMENT = 128

#: The variants so far, by their kernel's Python function and a text of the rest.
_variants: dict[tuple[Any, str], "Variant"] = {}
#: For each kernel and set of operations that has been through all stages, the shortcuts it takes,
#: and the bytes of global scratch memory that a program needs.
_needs: dict[tuple[Any, ...], tuple[frozenset[Allowance], int]] = {}


class DoesNotCompile(Exception):
    """An error of Triton's compiler, in one line."""


def shortcuts_of(asm: Mapping[str, Any]) -> frozenset[Allowance]:
    """The shortcuts that compiled code takes. `asm` has its text at each stage, by name."""
    is_taken = {
        Allowance.FLUSHED_SUBNORMALS: _FLUSHES.search(asm.get("ptx", "")),
        Allowance.TF32: _TF32_DOT.search(asm.get("ttir", "")),
    }
    return frozenset(shortcut for shortcut, found in is_taken.items() if found)


def variant_for(
    kernel: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> tuple["Variant", dict[str, Any]]:
    """The compiled variant for a launch, and the launch's arguments by name.

    It raises what the compiler raises. `kernel` may have been defined for the interpreter.
    """
    kernel = _for_the_compiler(kernel)
    if kernel.is_gluon():
        raise Unsupported("Triton's interpreter cannot run a Gluon kernel")
    with _as_for_the_compiler():
        named, specialisation, options = _binder(kernel.fn)(*args, **kwargs)
        # An argument that is not constant has a hint on its alignment, which decides no error.
        types = [item if item[0] == "constexpr" else item[0] for item in specialisation]
        key = kernel.fn, repr((types, options))
        if key not in _variants:
            packed = Private.PACK_ARGUMENTS.get()(
                kernel, _backend(), kwargs, named, specialisation, options
            )
            _variants[key] = Variant(kernel, options, *packed)
    return _variants[key], named


class Variant:
    """One variant of a kernel. It stands in for the CompiledKernel that a launch returns."""

    #: The registers of one thread, and how many of them are spilled. Only a GPU's driver knows.
    n_regs, n_spills = 32, 0

    def __init__(
        self,
        kernel: Any,
        given_options: dict[str, Any],
        options: Any,
        types: dict[str, Any],
        constants: dict[tuple[int, ...], Any],
        hints: dict[Any, Any],
    ) -> None:
        self.name = kernel.__name__
        self.src = Private.SOURCE.get()(kernel, types, constants, hints)
        self._kernel, self._given_options, self._options = kernel, given_options, options
        #: The value of each constant argument, by its position. An integer 1 is one too.
        self._constants = {path[0]: value for path, value in constants.items() if len(path) == 1}
        _, ttir = next(self._stages({}))
        operations = frozenset([*_OPERATION.findall(ttir), *_FLOAT_TYPE.findall(ttir)])
        key = kernel.fn, operations, options.enable_reflect_ftz
        if key not in _needs:
            _needs[key] = shortcuts_of(self.asm), self.metadata.global_scratch_size
        self.shortcuts, self._scratch_bytes = _needs[key]

    def load(self) -> None:
        """Raises what Triton would on a GPU, just before it launched this variant."""
        gpu = h100.PROPERTIES
        threads = self._options.num_warps * gpu.warp_size
        if threads > gpu.max_threads_per_block:
            raise Private.OUT_OF_RESOURCES.get()(threads, gpu.max_threads_per_block, "threads")
        if self._scratch_bytes:  # by default there is no allocator, and that raises
            Private.ALLOCATOR.get().get()(self._scratch_bytes, _SCRATCH_ALIGNMENT, 0)

    @property
    def asm(self) -> dict[str, Any]:
        return self._whole[0]

    @property
    def metadata(self) -> Any:
        return self._whole[1]

    @cached_property
    def _whole(self) -> tuple[dict[str, Any], Any]:
        """The result of each stage, and what the stages have noted."""
        metadata = {"target": target(), **vars(self._options)}
        with _as_for_the_compiler():
            return dict(self._stages(metadata)), SimpleNamespace(**metadata)

    def _stages(self, metadata: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        """Compiles stage by stage. Gives the name of each, and its text or its binary."""
        backend, ir = _backend(), Private.IR.get()
        context = ir.context()
        ir.load_dialects(context)
        backend.load_dialects(context)
        code = self.src.make_ir(
            target(),
            self._options,
            backend.get_codegen_implementation(self._options),
            backend.get_module_map(),
            context,
        )
        stages: dict[str, Callable[..., Any]] = {}
        backend.add_stages(stages, self._options, self.src.language)
        for name, stage in stages.items():
            code = stage(code, metadata)
            yield name, code if isinstance(code, bytes) else str(code)

    def _init_handles(self) -> None:
        """On a GPU this loads the code. Triton's tutorials call it."""

    def __getitem__(self, grid: Any) -> Callable[..., None]:
        """Launches this variant, whose constants hold whatever values are given for them."""

        def launch(*args: Any, stream: Any = None) -> None:
            parameters = self._kernel.params
            if len(args) < len(parameters):  # the constexprs have been left out
                given = iter(args)
                args = tuple(None if one.is_constexpr else next(given) for one in parameters)
            values = (self._constants.get(i, value) for i, value in enumerate(args))
            self._kernel.run(*values, grid=grid, warmup=False, **self._given_options)

        return launch


def in_one_line(error: Exception) -> DoesNotCompile | None:
    """An error of the front end as its cause and the line at fault. None for any other error.

    Triton's own message starts with a dozen lines of source, and may not have the cause at all.
    """
    chain: list[BaseException] = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    error_class = Private.COMPILATION_ERROR.get()
    located: list[Any] = [one for one in chain if isinstance(one, error_class) and one.src]
    if not located:
        return None
    lines, innermost = located[-1].src.splitlines(), chain[-1]
    function = lines[0].removeprefix("def ").partition("(")[0]
    line = lines[getattr(located[-1].node, "lineno", 1) - 1].strip()
    cause = getattr(innermost, "error_message", str(innermost)) or type(innermost).__name__
    return DoesNotCompile(f"{' '.join(cause.split())}; in {function}, at `{line}`")


@cache
def _backend() -> Any:
    return Private.MAKE_BACKEND.get()(target())


@cache
def _binder(function: Any) -> Any:
    """Triton's function that finds a launch's arguments by name, their types, and its options."""
    kernel = _kernels[function]
    return Private.MAKE_BINDER.get()(kernel.signature, kernel.params, _backend())


#: The compiler's kernel for each Python function.
_kernels: dict[Any, Any] = {}


def _for_the_compiler(kernel: Any) -> Any:
    """Under TRITON_INTERPRET=1, `triton.jit` makes another class, which cannot be compiled."""
    attributes = object.__getattribute__(kernel, "__dict__")
    function = attributes["fn"]
    if function not in _kernels:
        if type(kernel) is Private.INTERPRETED_KERNEL.get():
            kernel = Private.COMPILED_KERNEL.get()(function, **attributes["kwargs"])
        _kernels[function] = kernel
    return _kernels[function]


@contextmanager
def _as_for_the_compiler() -> Iterator[None]:
    """Inside, Triton is as if TRITON_INTERPRET had never been set."""
    knobs = import_module("triton.knobs").runtime
    with patched(_disguises()), knobs.scope():
        knobs.interpret = False
        yield


@cache
def _disguises() -> list[Patch]:
    """Patches by which each of the interpreter's kernels passes for the compiler's."""
    interpreted, tl = Private.INTERPRETED_KERNEL.get(), language()

    def attribute(kernel: Any, name: str) -> Any:
        return getattr(_for_the_compiler(kernel), name)  # `isinstance` asks for `__class__`

    methods = [  # of a tensor, such as `sum`
        Patch(tl.tensor, name, _for_the_compiler(kernel))
        for name, kernel in vars(tl).items()
        if type(kernel) is interpreted and hasattr(tl.tensor, name)
    ]
    return [Patch(interpreted, "__getattribute__", attribute), *methods]
