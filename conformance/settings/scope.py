"""The part that waivers and overrides share: which tests they apply to."""

from collections.abc import Collection, Iterable
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BeforeValidator, ValidationInfo

from opcert.reference.acceptance.profiles import Profile
from opcert.specs.documents import Table
from opcert.specs.dtypes import checked_name
from opcert.specs.errors import InputError, unknown

T = TypeVar("T")

#: One value, or a list of them.
Many = Annotated[
    tuple[T, ...], BeforeValidator(lambda v: v if isinstance(v, list | tuple) else [v])
]
DTypeName = Annotated[str, AfterValidator(checked_name)]


def one_of(choices: Iterable[str]) -> BeforeValidator:
    """Takes these words in any case, and suggests one of them for any other."""
    words = [str(choice) for choice in choices]

    def check(value: Any, info: ValidationInfo) -> Any:
        word = str(value).strip().lower()
        if word not in words:
            raise ValueError(unknown(info.field_name or "value", str(value), words))
        return word

    return BeforeValidator(check)


ProfileName = Annotated[Profile, one_of(Profile)]


class Scope(Table):
    """An empty field matches everything."""

    backend: Many[str] = ()
    op: Many[str] = ()
    dtype: Many[DTypeName] = ()
    entry: Many[str] = ()

    def holds(self, backend: str, op: str, dtype: str, entry: str) -> bool:
        pairs = (backend, self.backend), (op, self.op), (dtype, self.dtype), (entry, self.entry)
        return all(not names or name in names for name, names in pairs)

    def check_ops(self, known: Collection[str], place: str) -> None:
        for op in self.op:
            if op not in known:
                raise InputError(f"{place}: {unknown('operator', op, known)}")

    def scope_text(self) -> str:
        parts = self.backend, self.op or ("any operator",), self.dtype, self.entry
        return " ".join("/".join(names) for names in parts if names)
