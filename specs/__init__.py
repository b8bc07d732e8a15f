"""Spec files, their entries, and the record of one call to a kernel.

reader.py finds spec files, and schema.py reads one into the records of entry.py. call.py has `Call`
and `Case`. dtypes.py, documents.py (reading JSON and TOML), enums.py, errors.py, imports.py and
masking.py (of secrets) serve every package.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from opcert.specs.errors import InputError

__all__ = ["Call", "Entry", "InputError", "load_entries"]

if TYPE_CHECKING:
    from opcert.specs.call import Call
    from opcert.specs.entry import Entry
    from opcert.specs.reader import load_entries
else:
    # These need NumPy. `opcert --help` needs only errors.py, and should not wait for it.
    _MODULES = {"Call": "call", "Entry": "entry", "load_entries": "reader"}

    def __getattr__(name: str) -> object:
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return [*globals(), *_MODULES]
