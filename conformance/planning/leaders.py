"""Which entry of a run tests all the shapes for another, so that the other needs only a sample.

That entry is the other's *leader*. Two entries move and compute their data alike if they are:

- one binary in two dtypes of a width (`DtypeByte`), or
- the same but for the dtype in which axes or sizes are written, such as an int32 or int64 `perm`.

The second kind are *twins*. Inputs of indices, as in a gather, are data, and make no twins.
"""

from collections.abc import Hashable, Iterable
from dataclasses import replace

from opcert.conformance.sources.source import Source
from opcert.specs.entry import Entry
from opcert.strategies.valid.space import Space, why_untestable


class Leaders:
    def __init__(self, listed: Iterable[tuple[str, Entry]], source: Source) -> None:
        """`listed` are the entries that the run is sure to test, each with its spec file's path.

        They are as their files list them, and not variants in other dtypes.
        """
        self._source = source
        self._listed = {(spec, entry.bin_filename): entry for spec, entry in listed}
        #: The results of `_inputs_of_axes`, by operator and by which inputs an entry has.
        self._known: dict[Hashable, list[int]] = {}
        self._by_description = {
            (spec, _unnamed(entry)): entry for (spec, _), entry in self._listed.items()
        }

    def of(self, spec: str, entry: Entry) -> Entry | None:
        """The entry's leader, or None if the entry must run all the shapes itself."""
        listed = self._listed.get((spec, entry.bin_filename))
        if not listed:
            return None
        return self._int64_twin(spec, listed) or (listed if entry.retyped else None)

    def _int64_twin(self, spec: str, entry: Entry) -> Entry | None:
        """The twin that has int64 where this entry has int32. More backends take that one."""
        inputs = list(entry.inputs)
        int32s = {i: x for i, x in enumerate(inputs) if x and x.dtype == "int32"}
        of_axes = int32s and int32s.keys() & self._inputs_of_axes(entry)
        if not of_axes:
            return None
        for i in of_axes:
            inputs[i] = replace(int32s[i], dtype="int64")
        return self._by_description.get((spec, _unnamed(replace(entry, inputs=tuple(inputs)))))

    def _inputs_of_axes(self, entry: Entry) -> list[int]:
        """The positions of the inputs that the shape family writes out. It is slow to find them."""
        key = entry.op, tuple(tensor is None for tensor in entry.inputs)
        if key not in self._known:
            operator = self._source.operator_of(entry)
            if why_untestable(entry, operator):
                return []
            self._known[key] = Space(entry, operator=operator).written_out
        return self._known[key]


def _unnamed(entry: Entry) -> Entry:
    return replace(entry, bin_filename="")
