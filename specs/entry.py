"""One compiled kernel, as a spec file describes it.

A spec file is for one operator, and has an *entry* for each kernel: usually one for each dtype. An
entry lists the kernel's tensors and attributes, but has no values and seldom any sizes. A kernel
that only moves data may be marked `DtypeByte`. It then takes every dtype of the same width, and
`Entry.variants` gives an entry for each.
"""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from opcert.specs.dtypes import BY_WIDTH, DTYPES, Shape

#: Formats that are plain arrays, and the rank that each implies.
PLAIN_FORMATS = {"ND": None, "NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5, "DHWCN": 5}

SizeRange = tuple[int, "int | None"]


@dataclass(frozen=True)
class TensorSpec:
    name: str
    dtype: str
    #: The least and greatest size of each axis; None for any rank.
    sizes: tuple[SizeRange, ...] | None = None
    format: str = "ND"
    #: Stands for any number of tensors.
    dynamic: bool = False
    #: The kernel takes any dtype of this width: the spec says `DtypeByte`.
    by_width: bool = False
    # The names of stored examples are made from the repr, so these two stay out of it.
    #: A call may leave it out.
    optional: bool = field(default=False, repr=False)
    #: For an output that a kernel writes in place: the position of the input that it overwrites.
    overwrites: int | None = field(default=None, repr=False)

    def admits(self, shape: Shape) -> bool:
        if self.sizes is None:
            return True
        return len(shape) == len(self.sizes) and all(
            low <= size and (high is None or size <= high)
            for size, (low, high) in zip(shape, self.sizes, strict=True)
        )


@dataclass(frozen=True)
class AttrSpec:
    name: str
    #: None for any value.
    value: Any = field(default=None, hash=False)  # it may be a list
    #: The kernel takes only this value (for a list, this length). If False, it takes any value.
    selects: bool = False


@dataclass(frozen=True)
class Entry:
    """One kernel. An input or output is None where an optional tensor is left out."""

    op: str
    bin_filename: str
    inputs: tuple[TensorSpec | None, ...]
    outputs: tuple[TensorSpec | None, ...]
    attrs: tuple[AttrSpec, ...] = ()
    chip: str | None = None
    #: It is one of the `variants` of the entry that the spec lists, with another dtype.
    retyped: bool = field(default=False, repr=False, compare=False)
    #: How many entries its spec file has.
    in_file: int = field(default=1, repr=False)

    @property
    def tensors(self) -> tuple[TensorSpec, ...]:
        return tuple(tensor for tensor in self.inputs + self.outputs if tensor)

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        """The distinct dtypes of the inputs and outputs, in spec order."""
        return tuple(dict.fromkeys(tensor.dtype for tensor in self.tensors))

    @property
    def kernel(self) -> tuple[str, str, str | None, str]:
        """The same for all calls of one test, whichever optional tensors they leave out."""
        return self.op, self.bin_filename, self.chip, self.dtypes[0]

    def without(self, inputs: Collection[int], outputs: Collection[int]) -> "Entry":
        """The entry of a call that leaves out the tensors at these positions."""
        if not inputs and not outputs:
            return self
        return replace(
            self,
            inputs=tuple(None if i in inputs else t for i, t in enumerate(self.inputs)),
            outputs=tuple(None if k in outputs else t for k, t in enumerate(self.outputs)),
        )

    def narrowed_like(self, other: "Entry") -> "Entry":
        """Without the tensors that another entry leaves out."""
        inputs, outputs = (
            [i for i, tensor in enumerate(side) if tensor is None]
            for side in (other.inputs, other.outputs)
        )
        return self.without(inputs, outputs)

    def variants(self, kept: Collection[int] = ()) -> list["Entry"]:
        """This entry once for each dtype to test. `DtypeByte` means every dtype of a width.

        The inputs at the positions `kept` have their own dtype in each, even if they are marked.
        """
        free = self.without(kept, ()).tensors
        marked = dict.fromkeys(t.dtype for t in free if t.by_width and t.dtype in DTYPES)
        # One group changes at a time: a second marked dtype adds tests, not a product of them.
        return [self] + [
            self._retyped(declared, other, kept)
            for declared in marked
            for other in BY_WIDTH[DTYPES[declared].itemsize]
            if other != declared
        ]

    def _retyped(self, declared: str, other: str, kept: Collection[int]) -> "Entry":
        def swap(tensor: TensorSpec | None) -> TensorSpec | None:
            if tensor and tensor.by_width and tensor.dtype == declared:
                return replace(tensor, dtype=other)
            return tensor

        inputs = tuple(t if i in kept else swap(t) for i, t in enumerate(self.inputs))
        return replace(self, inputs=inputs, outputs=tuple(map(swap, self.outputs)), retyped=True)


@dataclass(frozen=True)
class Spec:
    """One spec file."""

    path: str
    sha256: str
    entries: tuple[Entry, ...]
    chip: str | None = None
    #: Why it could not be read. It then has no entries.
    error: str | None = None
