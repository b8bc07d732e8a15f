"""Which entry of a run tests cases for another, so that the other needs only a sample of them.

That entry is the other's *leader*. There are two kinds:

- A binary that takes every dtype of a width (`DtypeByte`) runs all the shapes in one dtype.
- *Twins* differ only in the dtype in which axes or sizes are written, such as an int32 or an int64
  `perm`. Their data is alike, so one runs all the shapes and values. It is the one with int64,
  which more backends take. Indices, as in a gather, are data, and make no twins.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace
from typing import NamedTuple

from opcert.conformance.sources.source import Source
from opcert.specs.entry import Entry
from opcert.strategies.valid.space import Space, why_untestable


class Leader(NamedTuple):
    entry: Entry
    is_twin: bool


class Leaders:
    def __init__(self, tested: Iterable[tuple[str, Entry]], source: Source) -> None:
        """`tested` are the entries that the run is sure to test, each with its spec file's path."""
        self._source = source
        self._by_description: dict[tuple[str, Entry], Entry] = {}
        #: By their names, the entries that are no variants in other dtypes.
        self._listed: dict[tuple[str, str], Entry] = {}
        for spec, entry in tested:
            self._by_description[spec, _unnamed(entry)] = entry
            if not entry.retyped:
                self._listed[spec, entry.bin_filename] = entry
        #: The results of `_written_out`, by operator and by which inputs an entry has.
        self._known: dict[Hashable, list[int]] = {}

    def of(self, spec: str, entry: Entry) -> Leader | None:
        """The entry's leader, or None if the entry must run all its cases itself."""
        if twin := self._int64_twin(spec, entry):
            return Leader(twin, is_twin=True)
        listed = self._listed.get((spec, entry.bin_filename))
        return Leader(listed, is_twin=False) if listed and entry.retyped else None

    def _int64_twin(self, spec: str, entry: Entry) -> Entry | None:
        inputs = list(entry.inputs)
        int32s = {i: x for i, x in enumerate(inputs) if x and x.dtype == "int32"}
        to_widen = int32s and int32s.keys() & self._written_out(entry)
        if not to_widen:
            return None
        for i in to_widen:
            inputs[i] = replace(int32s[i], dtype="int64")
        return self._by_description.get((spec, _unnamed(replace(entry, inputs=tuple(inputs)))))

    def _written_out(self, entry: Entry) -> list[int]:
        """The positions of the inputs of axes or sizes. It is slow to find them."""
        key = entry.op, tuple(tensor is None for tensor in entry.inputs)
        if key not in self._known:
            operator = self._source.operator_of(entry)
            if why_untestable(entry, operator):
                return []
            self._known[key] = Space(entry, operator=operator).written_out
        return self._known[key]


def _unnamed(entry: Entry) -> Entry:
    return replace(entry, bin_filename="")
