"""The backends that come with opcert."""

from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path


@dataclass(frozen=True)
class Builtin:
    defined_as: str
    summary: str
    #: The modules that it needs, and the extra of opcert that installs them.
    needs: tuple[str, ...] = ()
    extra: str | None = None

    @property
    def missing(self) -> list[str]:
        return [module for module in self.needs if find_spec(module) is None]

    @property
    def how_to_install(self) -> str:
        wanted = f".[{self.extra}]" if self.extra else "."
        return f'pip install "{wanted}" in opcert\'s checkout'


BUILTINS = {
    "numpy": Builtin("opcert.backends.numpy:NumpyBackend", "the reference itself"),
    "torch": Builtin(
        "opcert.backends.torch.backend:TorchBackend", "PyTorch's own operators", ("torch",)
    ),
    "numba": Builtin(
        "opcert.backends.numba.backend:NumbaBackend", "JIT kernels for the CPU", ("numba",)
    ),
    "inductor": Builtin(
        "opcert.backends.inductor.backend:InductorBackend",
        "PyTorch's operators through torch.compile",
        ("torch", "setuptools"),
        "inductor",
    ),
    "triton": Builtin(
        "opcert.backends.triton.backend:TritonBackend",
        "Triton kernels, on a GPU or in the interpreter",
        ("triton", "torch"),
        "triton",
    ),
    "jax": Builtin(
        "opcert.backends.jax.backend:JaxBackend", "JAX's own operators", ("jax",), "jax"
    ),
    "onnxruntime": Builtin(
        "opcert.backends.onnxruntime.backend:OnnxRuntimeBackend",
        "ONNX Runtime's own kernels",
        ("onnxruntime", "onnx"),
        "onnxruntime",
    ),
}

#: What runs when no backend is named.
DEFAULTS = ("numpy", "torch", "numba")


def waiver_files(name: str) -> list[Path]:
    """The waivers that ship with a built-in backend. Finding them imports no framework."""
    return sorted(Path(__file__).parent.glob(f"{name}/waivers/*.toml"))
