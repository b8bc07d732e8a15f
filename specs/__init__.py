"""Spec files, their entries, and the record of one call to a kernel.

entry.py       `Entry`: one kernel, as a spec file describes it
call.py        `Call` and `Case`: what a backend is asked to compute
reader.py      finding spec files and reading them; data/ has the bundled ones
schema.py      the format of a spec file
dtypes.py      the names of dtypes, their limits, and rounding into them
allowances.py  the names of the shortcuts that a kernel may be allowed

These serve every package:
errors.py      the error for bad input
documents.py   reading JSON and TOML
folders.py     finding files in a folder
masking.py     hiding secrets
enums.py       an enum of strings that Python 3.9 can have
imports.py     importing large packages quickly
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
