"""A shared library that implements opcert.h, as a backend."""

from collections import defaultdict
from collections.abc import Mapping
from itertools import takewhile
from pathlib import Path

from opcert.backends.base import Backend, Unsupported
from opcert.backends.native import abi
from opcert.backends.native.buffers import Buffer, Region
from opcert.backends.native.guarded_call import GuardedCall
from opcert.backends.native.library import library_at
from opcert.backends.native.structs import call_struct, entry_struct
from opcert.backends.native.trap import Trap
from opcert.backends.outcome import BackendError, Notify, Outcome
from opcert.specs.call import Case
from opcert.specs.entry import Entry

_MOST_ALIGNMENT = 4096  # the least page size, which is all that a guard is sure to be aligned to
_MOST_OVER_READ = 1 << 20  # as opcert.h says


class NativeBackend(Backend):
    """A shared library as a backend.

    It lays out its own memory, so opcert calls `run_case`, and not `run`. Each tensor lies against
    a *guard*: pages that may not be touched, so that an access outside the tensor faults.
    """

    #: In bytes: the alignment that tensors need, and how far past its end a tensor may be read.
    alignment = 1
    over_read = 0

    def __init__(self, path: Path) -> None:
        self._library = library_at(path.resolve())
        stem = path.name.partition(".so")[0].removeprefix("lib")
        self.name = abi.decoded(self._library.call("opcert_name")) or stem or path.name
        #: The memory for each tensor of a call, by position. It is reused from call to call.
        self._regions = defaultdict[int, Region](Region)
        self._trap = Trap()

    def open(self, device: str | None, options: Mapping[str, str]) -> None:
        pairs = [
            abi.PairStruct(abi.encoded(key), abi.encoded(value)) for key, value in options.items()
        ]
        status = self._library.status(
            "opcert_open",
            None if device is None else abi.encoded(device),
            (abi.PairStruct * (len(pairs) + 1))(*pairs),  # the last is left null, to end the list
        )
        if status.code != abi.OK:
            raise BackendError(status.failure("opcert_open"))
        self._declare()

    def _declare(self) -> None:
        """Ask the library for its capabilities, check them, and set them as this backend's."""
        limits = dict.fromkeys(("max_rank", "max_elements", "shape_pool"), abi.NO_LIMIT)
        declared = abi.DeclarationsStruct(alignment=1, degenerate_shapes=1, **limits)
        self._library.call("opcert_declare", declared)
        alignment = declared.alignment
        is_power_of_two = alignment & (alignment - 1) == 0
        if not (1 <= alignment <= _MOST_ALIGNMENT and is_power_of_two):
            raise BackendError(
                f"alignment must be a power of two up to {_MOST_ALIGNMENT}, not {alignment}"
            )
        if not 0 <= declared.over_read <= _MOST_OVER_READ:
            raise BackendError(
                f"over_read must be 0 to {_MOST_OVER_READ}, not {declared.over_read}"
            )
        self.alignment = alignment
        self.over_read = declared.over_read
        self.strided = bool(declared.strided)
        self.degenerate_shapes = bool(declared.degenerate_shapes)
        self.flushes_subnormals = _dtypes_in(declared.flushes_subnormals)
        self.allowances = abi.decoded(self._library.call("opcert_allowances")).split()
        for name in limits:
            limit = getattr(declared, name)
            setattr(self, name, None if limit == abi.NO_LIMIT else limit)

    def close(self) -> None:
        self._library.call("opcert_close")

    def describe(self) -> dict[str, str]:
        listed = self._library.call("opcert_describe") or ()
        pairs = takewhile(lambda pair: pair.key is not None, listed)
        return {
            **{abi.decoded(pair.key): abi.decoded(pair.value) for pair in pairs},
            "interface": f"opcert.h version {abi.VERSION}",
            "alignment": f"{self.alignment} bytes" if self.alignment > 1 else "one element",
            "over_read": f"{self.over_read} bytes",
        }

    def supports(self, entry: Entry) -> bool:
        try:
            return bool(self._library.call("opcert_supports", entry_struct(entry)) != 0)
        except Unsupported:
            return False

    def run_case(self, case: Case, notify: Notify) -> Outcome:
        call, tensors = call_struct(case)
        buffers = [
            Buffer(tensor, self._regions[i], self.alignment, self.over_read)
            for i, tensor in enumerate(tensors)
        ]
        return GuardedCall(self._library, self._trap, call, buffers, notify).outcome()


def _dtypes_in(mask: int) -> list[str]:
    """The names of the dtypes in a mask, which has bit n set for the dtype whose code is n."""
    names = [name for name, code in abi.DTYPE_CODES.items() if mask & (1 << code)]
    if sum(1 << abi.DTYPE_CODES[name] for name in names) != mask:
        raise BackendError("flushes_subnormals must be made of OPCERT_DTYPE_BIT(dtype) values")
    return names
