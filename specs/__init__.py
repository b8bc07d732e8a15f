"""Spec files, their entries, and the record of one call to a kernel.

reader.py finds spec files, and schema.py reads one into the records of entry.py. call.py has `Call`
and `Case`. dtypes.py, documents.py (reading JSON and TOML) and errors.py serve every package.
"""

from opcert.specs.call import Call
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.specs.reader import load_entries

__all__ = ["Call", "Entry", "InputError", "load_entries"]
