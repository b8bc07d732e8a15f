"""Reading stored examples: one to replay, or all those that a run's tests begin with.

A run has two kinds. Given examples are named with --examples. Left examples were left in the output
folder by an earlier run. The source of tests says which entries each belongs to.
"""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from opcert.conformance.settings.options import Settings
from opcert.conformance.sources.source import Source, StoredExample
from opcert.conformance.sources.stored import check_example
from opcert.reference.definition import Operator
from opcert.reference.registry import load_operators
from opcert.reports.examples.file import EXAMPLES, MAX_BYTES, Example, decode, read_example
from opcert.reports.ledger import GIVEN_EXAMPLE, LEFT_EXAMPLE
from opcert.specs.documents import read_bytes
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError
from opcert.specs.folders import files_below


def load_example(
    stored: Path | bytes, settings: Settings, source: Source
) -> tuple[Example, Operator]:
    """Reads and checks an example, from its file or its content. Gives it with its operator."""
    for path in settings.operators:
        load_operators(path)
    name = stored if isinstance(stored, Path) else "the example"
    example = read_example(stored) if isinstance(stored, Path) else decode(stored, name)
    example = source.adopted(example, name)
    check_example(example, name, source)
    operator = source.operator_of(example.case.call.entry)
    assert operator  # or the check would have raised
    return example, operator


def gather_examples(
    settings: Settings, source: Source, entries: Sequence[Entry]
) -> tuple[dict[Entry, dict[str, bytes]], list[str]]:
    """Reads all the examples of a run, and gives them by entry, with notes on those not run.

    For each entry, it maps an example's name to its content. The name is the one in the test's
    ledger: a prefix for given or left, and a checksum of the content.
    """
    for path in settings.examples:
        if not path.exists():
            raise InputError(f"--examples: {path} does not exist")
    given = dict.fromkeys(file for path in settings.examples for file in _files(path))
    files = [*given, *_files(settings.out / EXAMPLES)]
    if not files:
        return {}, []
    by_op = defaultdict(list)
    for entry in dict.fromkeys(entries):
        by_op[entry.op].append(entry)
    found = defaultdict[Entry, dict[str, bytes]](dict)
    notes, seen = [], set()
    for file in files:
        content = read_bytes(file, MAX_BYTES)
        # The same example may lie in several folders.
        if content in seen:
            continue
        seen.add(content)
        stored = StoredExample(file, content, decode(content, file), is_given=file in given)
        claim = source.claim(stored, by_op, settings)
        name = f"{GIVEN_EXAMPLE if stored.is_given else LEFT_EXAMPLE}{zlib.crc32(content):08x}"
        for entry, content_for_entry in claim.contents.items():
            found[entry][name] = content_for_entry
        if claim.why_not:
            notes.append(f"example {file} was not run: {claim.why_not}")
    return dict(found), notes


def _files(path: Path) -> list[Path]:
    """The path itself if it is a file, or the example files below it. Empty if it is missing."""
    if path.is_file():
        return [path]
    return files_below(path, "*.npz") if path.is_dir() else []
