"""Which tests a waiver or an override applies to."""

from collections.abc import Collection

from opcert.conformance.settings.values import DTypeName, Many
from opcert.specs.documents import Table
from opcert.specs.errors import InputError, unknown


class Scope(Table):
    """An empty field matches everything."""

    backend: Many[str] = ()
    op: Many[str] = ()
    dtype: Many[DTypeName] = ()
    entry: Many[str] = ()

    def holds(self, backend: str, op: str, dtype: str, entry: str) -> bool:
        pairs = [(backend, self.backend), (op, self.op), (dtype, self.dtype), (entry, self.entry)]
        return all(not names or name in names for name, names in pairs)

    def check_ops(self, known: Collection[str], place: str) -> None:
        for op in self.op:
            if op not in known:
                raise InputError(f"{place}: {unknown('operator', op, known)}")

    def scope_text(self) -> str:
        parts = self.backend, self.op or ("any operator",), self.dtype, self.entry
        return " ".join("/".join(names) for names in parts if names)
