"""The class that a backend extends, and the record of what it says that it can do."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from opcert.specs.allowances import Allowance
from opcert.specs.call import Call
from opcert.specs.entry import Entry


class Unsupported(Exception):
    """Declines one call, with the reason. Any other exception is a failure."""


class Backend:
    """A library of kernels. It is built with no arguments, and needs only `name` and `run`.

    The other class attributes declare its capabilities. They are read after `open`, so they may
    depend on the device and the options. The report shows each one that is not the default.
    """

    name: str = ""
    #: Inputs may be non-contiguous views. No stride is negative.
    strided: bool = False
    #: Inputs may be reversed views too, such as x[::-1]. This implies `strided`.
    negative_strides: bool = False
    #: The dtypes whose subnormals may act as zero in arithmetic, such as ("float32",).
    flushes_subnormals: Sequence[str] = ()
    #: Shortcuts that its kernels take by design, such as ("tf32",), as `--allow` names them.
    allowances: Sequence[str] = ()
    #: If False, the backend gets no empty tensor, and no data movement whose result has rank 0.
    degenerate_shapes: bool = True
    #: Cases past these limits are not run, which makes the result `partial`.
    max_rank: int | None = None
    max_elements: int | None = None
    #: For a backend that compiles per shape: the most distinct shapes that one test may use.
    shape_pool: int | None = None

    def run(self, call: Call) -> Any:
        """Compute the call, and return a NumPy array, or a sequence of them for several outputs."""
        raise NotImplementedError(f"{type(self).__name__} does not define run(self, call)")

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        """Initialise the device. This is called in each new process, before any call."""

    def close(self) -> None:
        """Release the device."""

    def describe(self) -> dict[str, str]:
        """Versions and hardware, for the report. A "device" key names the device in use."""
        return {}

    def supports(self, entry: Entry) -> bool:
        """Whether there is a kernel for this entry."""
        return True

    def prepare(self, call: Call) -> None:
        """Compile for a call, under a longer time limit. Called before each `run`."""


@dataclass(frozen=True)
class Capabilities:
    """What a backend declared once it was opened. `Backend` explains each field."""

    strided: bool = False
    negative_strides: bool = False
    flushes_subnormals: tuple[str, ...] = ()
    degenerate_shapes: bool = True
    max_rank: int | None = None
    max_elements: int | None = None
    shape_pool: int | None = None
    description: dict[str, str] = field(default_factory=dict)
    #: In bytes: the alignment that tensors need, and how far past a tensor's end a kernel may read.
    #: Only a native library declares these two; see opcert.h.
    alignment: int = 1
    over_read: int = 0
    #: The allowances that the backend declares, and those that the user gives it with --allow.
    allowances: tuple[Allowance, ...] = ()
