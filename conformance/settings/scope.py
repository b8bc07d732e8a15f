"""Which tests a waiver or an override applies to."""

from collections.abc import Collection

from opcert.conformance.settings.values import DTypeName, Many
from opcert.specs.documents import Table
from opcert.specs.errors import InputError, unknown


class Scope(Table):
    """The names that a test must have. An empty field matches everything."""

    backend: Many[str] = ()
    op: Many[str] = ()
    dtype: Many[DTypeName] = ()
    entry: Many[str] = ()

    def holds(self, backend: str, op: str, dtype: str, entry: str) -> bool:
        """Whether the scope includes the test with these names."""
        return (
            (not self.op or op in self.op)
            and (not self.backend or backend in self.backend)
            and (not self.dtype or dtype in self.dtype)
            and (not self.entry or entry in self.entry)
        )

    def check_ops(self, known: Collection[str], place: str) -> None:
        """Raises for an operator that is not `known`. `place` says where it was written."""
        for op in self.op:
            if op not in known:
                raise InputError(f"{place}: {unknown('operator', op, known)}")

    def scope_text(self) -> str:
        parts = self.backend, self.op or ("any operator",), self.dtype, self.entry
        return " ".join("/".join(names) for names in parts if names)
