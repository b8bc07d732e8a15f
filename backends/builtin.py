"""The backends that come with opcert."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


@dataclass(frozen=True)
class Builtin:
    #: The name of its class, in the module opcert.backends.NAME.
    cls: str
    summary: str
    #: The modules that it imports.
    needs: tuple[str, ...] = ()
    #: The name of the pip extra that installs those modules, as in `pip install ".[jax]"`.
    extra: str | None = None
    #: Importing it starts no thread and opens no device, so its processes can fork after that.
    can_fork: bool = False

    @property
    def missing(self) -> list[str]:
        return [module for module in self.needs if find_spec(module) is None]

    @property
    def how_to_install(self) -> str:
        wanted = f".[{self.extra}]" if self.extra else "."
        return f'pip install "{wanted}" in opcert\'s checkout'


BUILTINS = {
    "numpy": Builtin("NumpyBackend", "the reference itself"),
    "torch": Builtin("TorchBackend", "PyTorch's own operators", ("torch",), can_fork=True),
    "numba": Builtin("NumbaBackend", "JIT kernels for the CPU", ("numba",)),
    "inductor": Builtin(
        "InductorBackend", "PyTorch through torch.compile", ("torch", "setuptools"), "inductor"
    ),
    "triton": Builtin(
        "TritonBackend", "Triton kernels, on a GPU or interpreted", ("triton", "torch"), "triton"
    ),
    "jax": Builtin("JaxBackend", "JAX's own operators", ("jax",), "jax"),
    "onnxruntime": Builtin(
        "OnnxRuntimeBackend", "ONNX Runtime's own kernels", ("onnxruntime", "onnx"), "onnxruntime"
    ),
}

#: What runs when no backend is named.
DEFAULTS = ("numpy", "torch", "numba")


def preload_of(target: str) -> tuple[str, ...]:
    """The modules to import before a backend's process is forked, so that restarts are quick.

    Empty unless `target` names a built-in backend that can fork.
    """
    builtin = BUILTINS.get(target)
    return (f"opcert.backends.{target}",) if builtin and builtin.can_fork else ()


def waiver_files(name: str) -> list[Path]:
    """The waivers that ship with a built-in backend. Finding them imports no framework."""
    return sorted(Path(__file__).parent.glob(f"{name}/waivers/*.toml"))
