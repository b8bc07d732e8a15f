"""Stored examples: one `.npz` of raw bytes and a JSON manifest, read without pickle.

An example holds the actual arrays, so it replays with no seed and no spec file, under any version
of Hypothesis.

The archive has one member of bytes for each tensor, such as `call0_input1`, `got0` and `right0`.
The member `manifest` is a `_Manifest` as JSON, and gives their dtypes and shapes. Wherever a
function takes `source`, that only names the file in error messages.
"""

import hashlib
import io
import json
import os
import zipfile
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from math import prod
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np
from pydantic import Field, TypeAdapter

from opcert.reports.files import slug, write_atomically
from opcert.reports.masking import masked_failure
from opcert.reports.migration import migrate_example
from opcert.reports.records import Failure
from opcert.specs.allowances import Allowance
from opcert.specs.call import Call, Case, Layout, Output
from opcert.specs.documents import MIB, check_version, parse_json, read_bytes, validated
from opcert.specs.dtypes import DTYPES, Array, name_of
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.specs.masking import Secrets

FORMAT_VERSION = 2
#: The folder for examples, inside the output folder.
EXAMPLES = "examples"
#: The limit on a file, on what it unpacks to, and on the buffers that its calls need.
MAX_BYTES = 1024 * MIB
#: How much of that is set aside for the manifest.
_MANIFEST_BYTES = MIB
#: What reading a damaged archive, or using a manifest that does not fit it, may raise.
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    AttributeError,
    EOFError,
    KeyError,
    MemoryError,
    OSError,
    RuntimeError,
    TypeError,
    ValueError,
)

_Count = Annotated[int, Field(ge=0, lt=1 << 62)]
_Stride = Annotated[int, Field(gt=-(1 << 62), lt=1 << 62)]


@dataclass(frozen=True)
class ReplaySettings:
    """The settings under which a failure was found.

    A replay never applies the stored target, device or options, since they can make it run
    arbitrary code. It only shows them to the user.
    """

    backend: str
    target: str
    device: str | None = None
    options: dict[str, str] = field(default_factory=dict)
    timeout: Annotated[float, Field(gt=0, allow_inf_nan=False)] = 60
    profile: str = "standard"
    #: rtol, atol and ulps, if an override took the profile's place.
    tolerance: tuple[float, float, float] | None = None
    allowances: tuple[Allowance, ...] = ()

    def masked(self, secrets: Secrets) -> "ReplaySettings":
        return replace(
            self,
            device=self.device and secrets.mask(self.device),
            target=secrets.mask(self.target),
            options=secrets.mask_options(self.options),
        )

    def lacking(self, device: str | None, options: Mapping[str, str]) -> list[str]:
        """The flags for the device and options that were set then, and are not set in a replay."""
        flags = [f"--device={self.device}"] if self.device and not device else []
        return flags + [f"--option={k}={v}" for k, v in self.options.items() if k not in options]


@dataclass(frozen=True, eq=False)
class Example:
    """A failing case, with all that is needed to show and replay it."""

    case: Case
    #: What the backend gave, and one right answer.
    got: tuple[Array, ...]
    right: tuple[Array, ...]
    failure: Failure
    settings: ReplaySettings
    #: Calls to make first, because the fault needs what they leave behind.
    earlier: tuple[Case, ...] = ()
    #: How often a replay makes the call before it believes that the fault is gone.
    repeats: int = 1

    def file_name(self, dtype: str) -> str:
        """The file's name, which ends in a hash of the calls, the settings and the kind of failure.

        A fault that is found again therefore adds no file. `dtype` is the test's main dtype.
        """
        # Any change to the text that is hashed would rename examples that users already have.
        # The timeout is fixed, so that it does not affect the name.
        fields = asdict(replace(self.settings, timeout=1))
        if not fields["allowances"]:
            del fields["allowances"]
        settings = ", ".join(f"{name}={value!r}" for name, value in fields.items())
        digest = hashlib.sha256(f"(Setting({settings}), {self.failure.kind!r})".encode())
        for case in (*self.earlier, self.case):
            digest.update(
                repr((case.call.entry, case.call.attrs, case.layouts, case.shapes)).encode()
            )
            for array in case.arrays:
                digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        words = self.settings.backend, self.case.call.op, dtype, self.failure.kind
        return "-".join(slug(word, 40) for word in words) + f"-{digest.hexdigest()[:10]}.npz"


@dataclass(frozen=True)
class _StoredTensor:
    dtype: str
    shape: Annotated[tuple[_Count, ...], Field(max_length=32)]
    #: The member of the archive that holds its bytes, in row-major order.
    data: str | None = None
    strides: tuple[_Stride, ...] | None = None
    offset: _Count = 0


@dataclass(frozen=True)
class _StoredCall:
    entry: Entry
    attrs: dict[str, Any]
    inputs: tuple[_StoredTensor | None, ...]
    #: For each input of the entry, how many of `inputs` belong to it. A dynamic one has several.
    counts: tuple[_Count, ...]
    outputs: tuple[_StoredTensor, ...]


@dataclass(frozen=True)
class _Manifest:
    format_version: int
    #: The last is the one that failed.
    calls: Annotated[tuple[_StoredCall, ...], Field(min_length=1)]
    got: tuple[_StoredTensor, ...]
    right: tuple[_StoredTensor, ...]
    failure: Failure
    setting: ReplaySettings
    repeats: Annotated[int, Field(ge=1, le=1_000_000)]


@cache
def _adapter() -> TypeAdapter[_Manifest]:
    return TypeAdapter(_Manifest)


def can_store(case: Case) -> bool:
    """Whether there is room for a case's inputs, the backend's outputs and the right ones."""
    return 2 * _output_bytes(case) + _buffer_bytes((case,)) <= MAX_BYTES - _MANIFEST_BYTES


def encode(example: Example) -> bytes | None:
    """The file's content, or None if it would be too large to read back."""
    members: dict[str, Array] = {}

    def tensor(array: Array, name: str, layout: Layout | None = None) -> _StoredTensor:
        members[name] = np.asarray(array, order="C").reshape(-1).view(np.uint8)
        stored = _StoredTensor(name_of(array.dtype), array.shape, name)
        return replace(stored, strides=layout.strides, offset=layout.offset) if layout else stored

    def call(number: int, case: Case) -> _StoredCall:
        inputs = tuple(
            None if array is None else tensor(array, f"call{number}_input{i}", layout)
            for i, (array, layout) in enumerate(zip(case.call.inputs, case.layouts, strict=True))
        )
        outputs = tuple(_StoredTensor(name_of(dtype), shape) for shape, dtype in case.call.outputs)
        return _StoredCall(case.call.entry, dict(case.call.attrs), inputs, case.counts, outputs)

    cases = (*example.earlier, example.case)
    stored_outputs = sum(array.nbytes for array in (*example.got, *example.right))
    if stored_outputs + _buffer_bytes(cases) > MAX_BYTES - _MANIFEST_BYTES:
        return None
    manifest = _Manifest(
        format_version=FORMAT_VERSION,
        calls=tuple(call(number, case) for number, case in enumerate(cases)),
        got=tuple(
            tensor(array, f"got{i}")
            for i, array in enumerate(example.got)
            if array.dtype in DTYPES.values()
        ),
        right=tuple(tensor(array, f"right{i}") for i, array in enumerate(example.right)),
        failure=example.failure,
        setting=example.settings,
        repeats=example.repeats,
    )
    text = json.dumps(_adapter().dump_python(manifest), indent=1)
    members["manifest"] = np.frombuffer(text.encode(), np.uint8)
    file = io.BytesIO()
    np.savez_compressed(file, **members)  # type: ignore[arg-type]
    return file.getvalue()


def store_example(out: Path, name: str, content: bytes) -> None:
    """Write an example, unless a file of that name exists, which then holds the same calls."""
    path = out / EXAMPLES / PurePath(name).name
    if not os.path.lexists(path):
        write_atomically(path, content)


def without_secrets(data: bytes, source: object) -> bytes:
    """An example's file with its secrets masked, for export. Earlier releases stored them in full.

    It is empty if the masked example is too large to encode.
    """
    stored = _decoded(data, source)
    example = _masked(stored)
    if (example.settings, example.failure) == (stored.settings, stored.failure):
        return data
    return encode(example) or b""


def read_example(path: Path) -> Example:
    return decode(read_bytes(path, MAX_BYTES), path)


def decode(data: bytes, source: object) -> Example:
    """The example in a file's content, with its secrets masked."""
    return _masked(_decoded(data, source))


def _masked(example: Example) -> Example:
    secrets = Secrets({})
    settings = example.settings.masked(secrets)
    return replace(example, settings=settings, failure=masked_failure(example.failure, secrets))


def _decoded(data: bytes, source: object) -> Example:
    """The example exactly as it is stored. Raises InputError if it is damaged or too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            _check_size(sum(member.file_size for member in archive.infolist()), source)
        with np.load(io.BytesIO(data), allow_pickle=False) as members:
            return _example(members, source)
    except InputError:
        raise
    except _DAMAGE as error:
        raise InputError(f"{source}: this example is damaged: {error}") from None


def _example(members: Mapping[str, Array], source: object) -> Example:
    """Validate the manifest of an archive, and build the example from the archive's members."""
    document = parse_json(members["manifest"].tobytes(), f"{source}: manifest")
    check_version(document, FORMAT_VERSION, source, "example")
    migrate_example(document)
    manifest = validated(_adapter(), document, source, "manifest")

    def array(tensor: _StoredTensor) -> Array:
        return members[str(tensor.data)].view(DTYPES[tensor.dtype]).reshape(tensor.shape)

    def case(call: _StoredCall) -> Case:
        inputs = tuple(array(tensor) if tensor else None for tensor in call.inputs)
        outputs = tuple(Output(tensor.shape, DTYPES[tensor.dtype]) for tensor in call.outputs)
        layouts = tuple(map(_layout, call.inputs))
        return Case(Call(call.entry, inputs, call.attrs, outputs), layouts, call.counts)

    # The size is taken from the manifest first, since many tensors could name one member.
    inputs = [tensor for call in manifest.calls for tensor in call.inputs if tensor]
    tensors = [*manifest.got, *manifest.right, *inputs]
    _check_size(sum(prod(t.shape) * DTYPES[t.dtype].itemsize for t in tensors), source)
    cases = tuple(map(case, manifest.calls))
    _check_size(_buffer_bytes(cases), source)
    return Example(
        case=cases[-1],
        got=tuple(map(array, manifest.got)),
        right=tuple(map(array, manifest.right)),
        failure=manifest.failure,
        settings=manifest.setting,
        earlier=cases[:-1],
        repeats=manifest.repeats,
    )


def _layout(tensor: _StoredTensor | None) -> Layout | None:
    """The layout of a stored view. None for a contiguous or absent input."""
    if not tensor or tensor.strides is None:
        return None
    axes = zip(tensor.shape, tensor.strides, strict=True)
    lowest = tensor.offset + sum(min((size - 1) * stride, 0) for size, stride in axes)
    if prod(tensor.shape) > 0 and lowest < 0:
        raise ValueError("a view reaches back past the start of its buffer")
    return Layout(tensor.strides, tensor.offset)


def _buffer_bytes(cases: tuple[Case, ...]) -> int:
    """The bytes of every input's buffer, and of the largest call's outputs."""
    inputs = sum(
        (layout.span(array.shape) if layout else array.size) * array.itemsize
        for case in cases
        for array, layout in zip(case.call.inputs, case.layouts, strict=True)
        if array is not None
    )
    return int(inputs) + max(map(_output_bytes, cases))


def _output_bytes(case: Case) -> int:
    return sum(prod(shape) * dtype.itemsize for shape, dtype in case.call.outputs)


def _check_size(size: int, source: object) -> None:
    if size > MAX_BYTES:
        raise InputError(
            f"{source}: this example needs {size // MIB} MiB, over the limit of "
            f"{MAX_BYTES // MIB} MiB"
        )
