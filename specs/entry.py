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

#: The formats (orders of axes) that are plain arrays, and the rank that each implies. None: any.
PLAIN_FORMATS = {"ND": None, "NCHW": 4, "NHWC": 4, "HWCN": 4, "NCDHW": 5, "NDHWC": 5, "DHWCN": 5}

#: The least and the greatest size of an axis. None means no upper limit.
SizeRange = tuple[int, "int | None"]


@dataclass(frozen=True)
class TensorSpec:
    """One input or output of an entry."""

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
        """Whether a tensor of this shape is within `sizes`."""
        if self.sizes is None:
            return True
        return len(shape) == len(self.sizes) and all(
            low <= size and (high is None or size <= high)
            for size, (low, high) in zip(shape, self.sizes, strict=True)
        )


@dataclass(frozen=True)
class AttrSpec:
    """One attribute of an entry."""

    name: str
    #: None for any value.
    value: Any = field(default=None, hash=False)  # it may be a list
    #: Whether `value` selects this kernel, which then takes only that value (for a list, only that
    #: length). If False, the kernel takes any value.
    selects: bool = False


@dataclass(frozen=True)
class Entry:
    """One kernel. An input or output is None where an optional tensor is left out."""

    op: str
    #: The entry's name, which is unique in its spec file. It names the compiled kernel.
    bin_filename: str
    inputs: tuple[TensorSpec | None, ...]
    outputs: tuple[TensorSpec | None, ...]
    attrs: tuple[AttrSpec, ...] = ()
    chip: str | None = None
    #: Whether `variants` made this entry, by changing a dtype of the one that the spec file lists.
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

    @cached_property
    def input_dtypes(self) -> tuple[str, ...]:
        return tuple(tensor.dtype for tensor in self.inputs if tensor)

    @property
    def kernel(self) -> tuple[str, str, str | None, str]:
        """A key for the kernel under test. It does not change if a call omits optional tensors."""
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
        """This entry, without the tensors that are absent from `other`."""
        inputs, outputs = (
            [i for i, tensor in enumerate(side) if tensor is None]
            for side in (other.inputs, other.outputs)
        )
        return self.without(inputs, outputs)

    def variants(self, kept: Collection[int] = ()) -> list["Entry"]:
        """This entry, and a copy for each other dtype that its `DtypeByte` tensors can have.

        So a marked float32 also gives int32 and uint32. The inputs at the positions `kept` never
        change their dtype, even if they are marked.
        """
        free = self.without(kept, ()).tensors
        marked = dict.fromkeys(t.dtype for t in free if t.by_width and t.dtype in DTYPES)
        # Change one marked dtype at a time. Two marked dtypes then give the sum of their numbers of
        # variants, and not the product.
        return [self] + [
            self._retyped(declared, other, kept)
            for declared in marked
            for other in BY_WIDTH[DTYPES[declared].itemsize]
            if other != declared
        ]

    def _retyped(self, declared: str, other: str, kept: Collection[int]) -> "Entry":
        """A copy in which each marked tensor of the dtype `declared` has the dtype `other`."""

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
    #: Why the file could not be read, or None if it was. With an error, it has no entries.
    error: str | None = None
