"""The `*_binary.json` format: what is well formed, and what each field means for an entry.

This is the format in which CANN, Huawei's software for Ascend chips, lists an operator's kernels:

    {"op_type": "Exp",
     "op_list": [{"bin_filename": "Exp_float16",
                  "inputs": [{"name": "x", "dtype": "float16", "shape": [-2]}],
                  "outputs": [{"name": "y", "dtype": "float16", "shape": [-2]}]}]}

Each class here checks one kind of object in it, and `parse_entries` turns them into `Entry`s.
"""

from collections import Counter, defaultdict
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    Field,
    StrictInt,
    TypeAdapter,
    field_validator,
    model_validator,
)

from opcert.specs.documents import parse_json, validated
from opcert.specs.dtypes import DTYPES, UNTESTED, canonical
from opcert.specs.entry import PLAIN_FORMATS, AttrSpec, Entry, SizeRange, TensorSpec
from opcert.specs.errors import unknown

#: What these numbers mean in a shape. At the top of a range, -1 means no limit.
_ANY_RANK, _ANY_SIZE = -2, -1
#: How alike two names must be, from 0 to 1, for one to be taken as a misspelling of the other.
_LIKENESS = 0.8
#: A larger integer might not convert to a float.
_LARGEST_NUMBER = 1e300
_ATTR_TYPES: dict[str, type] = {
    **dict.fromkeys(("int", "int32", "int64", "uint32"), int),
    **dict.fromkeys(("float", "float32"), float),
    **dict.fromkeys(("string", "str"), str),
    "bool": bool,
}
#: Misspelt attribute names, and their corrections. All of CANN's spec files for RmsNormQuantV2 and
#: V3 have this one.
_MISSPELT = {"epsilion": "epsilon"}

_Name = Annotated[str, Field(min_length=1)]


class _TensorJson(BaseModel):
    """One input or output, as the file writes it."""

    name: str = ""
    dtype: _Name
    shape: list[Annotated[StrictInt, Field(ge=_ANY_RANK)]] = [_ANY_RANK]
    range: list[tuple[StrictInt, StrictInt | None]] | None = None
    format: str = "ND"
    paramType: Literal["required", "optional", "dynamic"] = "required"
    dtype_match_mode: str | None = None
    index: Any = None

    @field_validator("dtype")
    @classmethod
    def _spelling(cls, dtype: str) -> str:
        # A dtype newer than opcert makes its entry untestable; a misspelt one is an error.
        name = canonical(dtype)
        is_known = name in DTYPES or name in UNTESTED
        if not is_known and get_close_matches(name, DTYPES, cutoff=_LIKENESS):
            raise ValueError(unknown("dtype", dtype, DTYPES))
        return name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.shape == [_ANY_RANK]:
            return self
        if _ANY_RANK in self.shape:
            raise ValueError(f"shape {self.shape}: -2 means any rank and must stand alone")
        if self.range and len(self.range) != len(self.shape):
            raise ValueError(f"range has {len(self.range)} axes, but shape has {len(self.shape)}")
        if any(high is not None and high < low for low, high in self._sizes() or ()):
            raise ValueError(f"range {self.range} has a maximum below its minimum")
        return self

    def _sizes(self) -> tuple[SizeRange, ...] | None:
        """The (least, greatest) size of each axis, or None if the tensor may have any rank."""
        if self.shape == [_ANY_RANK]:
            rank = PLAIN_FORMATS.get(self.format.upper())
            return None if rank is None else ((0, None),) * rank
        ranges = self.range or [(0, None)] * len(self.shape)
        sizes: list[SizeRange] = []
        for size, (low, high) in zip(self.shape, ranges, strict=True):
            if size == _ANY_SIZE:
                sizes.append((max(low, 0), None if high == -1 else high))
            else:
                sizes.append((size, size))
        return tuple(sizes)

    def spec(self) -> TensorSpec:
        return TensorSpec(
            self.name,
            self.dtype,
            self._sizes(),
            self.format.upper(),
            dynamic=self.paramType == "dynamic",
            by_width=self.dtype_match_mode == "DtypeByte",
            optional=self.paramType == "optional",
        )


def _unwrap_dynamic(item: Any) -> Any:
    """A spec file may write a dynamic tensor as a list around it."""
    if not isinstance(item, list):
        return item
    if len(item) != 1 or not isinstance(item[0], dict):
        raise ValueError("a dynamic tensor is written as a list that holds exactly one object")
    return {**item[0], "paramType": "dynamic"}


#: An item of "inputs" or "outputs". It is null for an optional tensor that the entry omits.
_Slot = Annotated[_TensorJson | None, BeforeValidator(_unwrap_dynamic)]


class _AttrJson(BaseModel):
    """One attribute, as the file writes it. A `value` of None means any value."""

    name: _Name
    dtype: str = ""
    value: Any = None

    @model_validator(mode="after")
    def _typed(self) -> Self:
        """Converts the value to its dtype, such as "int" or "list_float", if that is known."""
        if self.value in (None, "ALL", []):  # each of these means any value
            self.value = None
            return self
        kind = self.dtype.lower()
        listed = kind.startswith("list")
        wanted = _ATTR_TYPES.get(kind.removeprefix("list").lstrip("_"))
        if wanted is None:
            return self
        items = self.value if isinstance(self.value, list) else [self.value]
        if listed != isinstance(self.value, list) or not all(_can_be(v, wanted) for v in items):
            raise ValueError(f"value {self.value!r:.60} of {self.name!r} is not a {self.dtype}")
        self.value = list(map(wanted, items)) if listed else wanted(self.value)
        return self

    def matched_on(self) -> str:
        """What CANN's runtime compares when it picks an entry: the value, or a list's length."""
        return repr(len(self.value) if isinstance(self.value, list) else self.value)


def _can_be(value: Any, wanted: type) -> bool:
    """Whether a value has this type, or is a number that converts to it exactly."""
    if type(value) is wanted:
        return True
    are_numbers = wanted in (int, float) and type(value) in (int, float)
    return are_numbers and abs(value) < _LARGEST_NUMBER and bool(wanted(value) == value)


class _EntryJson(BaseModel):
    """One item of "op_list": one kernel."""

    bin_filename: _Name
    inputs: list[_Slot]
    outputs: list[_Slot]
    attrs: list[_AttrJson | None] | None = None
    simplified_key: Any = None

    @property
    def custom_key(self) -> str | None:
        """The entry's `simplified_key` if it starts with "diy,", and otherwise None.

        CANN picks a kernel by that key. "diy" means that the operator builds the key itself.
        """
        key = str(self.simplified_key)
        return key if key.lstrip("['").startswith("diy,") else None

    @property
    def is_for_cann(self) -> bool:
        """Whether the entry was written for CANN's compiler, which gives each tensor an `index`."""
        return any(tensor and tensor.index is not None for tensor in self.inputs + self.outputs)


class _SpecJson(BaseModel):
    op_type: _Name
    op_list: list[_EntryJson]

    @field_validator("op_list")
    @classmethod
    def _distinct(cls, entries: list[_EntryJson]) -> list[_EntryJson]:
        for name, count in Counter(entry.bin_filename for entry in entries).items():
            if count > 1:
                places = [i for i, entry in enumerate(entries) if entry.bin_filename == name]
                raise ValueError(f"entries {places} have the same bin_filename {name!r}")
        return entries


_SPEC_JSON = TypeAdapter(_SpecJson)


def parse_entries(data: bytes, source: object, chip: str | None) -> tuple[Entry, ...]:
    """The entries in the bytes of a spec file. Raises an InputError that names `source`."""
    # Inside an entry, a repeated key takes its last value, as in CANN's build. At the top level it
    # is an error, since the first of two "op_list"s would silently go untested.
    file = validated(_SPEC_JSON, parse_json(data, source, only_once=_SpecJson.model_fields), source)
    # The values of each attribute: in the whole file, and among the entries of one custom key.
    seen, seen_with_key = defaultdict(set), defaultdict(set)
    for entry in file.op_list:
        for attr in filter(None, entry.attrs or ()):
            seen[attr.name].add(attr.matched_on())
            seen_with_key[attr.name, entry.custom_key].add(attr.matched_on())

    def attribute(attr: _AttrJson, entry: _EntryJson) -> AttrSpec:
        """The attribute, with `selects` set if the entry's kernel takes only this value.

        The file does not say so, and lists a value even for a kernel that takes any. So it is
        inferred, by the rules in docs/reference/spec-format.md.
        """
        name = _MISSPELT.get(attr.name, attr.name)
        if entry.custom_key and isinstance(attr.value, bool):
            # A custom key has only formats and dtypes, so its kernel takes either bool, unless
            # another entry with the same key lists another value.
            return AttrSpec(name, attr.value, len(seen_with_key[attr.name, entry.custom_key]) > 1)
        # If entries differ in the attribute, each has a kernel for its own value.
        differs = attr.value is not None and len(seen[attr.name]) > 1
        # In a hand-written file, a bool or a string is always meant as fixed. In one for CANN it is
        # not: CANN builds with --simplified_key_mode=0, under which its runtime compares no
        # attribute.
        is_fixed = isinstance(attr.value, bool | str) and not entry.is_for_cann
        return AttrSpec(name, attr.value, differs or is_fixed)

    return tuple(
        Entry(
            file.op_type,
            entry.bin_filename,
            tuple(tensor.spec() if tensor else None for tensor in entry.inputs),
            tuple(tensor.spec() if tensor else None for tensor in entry.outputs),
            tuple(attribute(attr, entry) for attr in entry.attrs or () if attr),
            chip,
            in_file=len(file.op_list),
        )
        for entry in file.op_list
    )
