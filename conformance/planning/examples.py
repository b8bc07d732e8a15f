"""Stored examples as inputs: checking them, and finding the tests that they belong to."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from opcert.conformance.planning.entries import Subject
from opcert.conformance.settings.loading import Settings
from opcert.reference.acceptance.profiles import Profile
from opcert.reference.evaluation import expect
from opcert.reference.registry import operators, why_no_reference
from opcert.reports.examples.file import MAX_BYTES, Example, decode
from opcert.reports.formats.folder import EXAMPLES
from opcert.specs.call import Case
from opcert.specs.documents import read_bytes
from opcert.specs.dtypes import name_of
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError, unknown


class Stored(NamedTuple):
    name: str
    content: bytes


def check_example(example: Example, source: object) -> None:
    """Refuse an example whose calls the reference cannot judge."""
    if example.setting.profile not in list(Profile):
        raise InputError(f"{source}: {unknown('profile', example.setting.profile, Profile)}")
    for case in (*example.earlier, example.case):
        entry = case.call.entry
        if entry.op not in operators():
            raise InputError(f"{source}: unknown operator {entry.op!r}; give it with --operators")
        if reason := why_no_reference(entry) or _inconsistency(case):
            raise InputError(f"{source}: this example cannot be judged: {reason}")


def _inconsistency(case: Case) -> str | None:
    call = case.call
    try:
        slots = zip(call.entry.inputs, case.counts, strict=True)
        wanted = [t and t.dtype for t, count in slots for _ in range(min(count, len(call.inputs)))]
        if wanted != [None if array is None else name_of(array.dtype) for array in call.inputs]:
            return "its inputs are not those of its entry"
        outputs = tuple((output.shape, output.dtype) for output in expect(case))
    except Exception as error:  # whatever an operator's function makes of invalid inputs
        return f"its inputs are outside the operator's domain ({type(error).__name__}: {error})"
    return None if outputs == call.outputs else "its outputs do not follow from its inputs"


def gather_examples(
    settings: Settings, subjects: Sequence[Subject], left_out: Sequence[Subject]
) -> tuple[dict[Subject, list[Stored]], list[str]]:
    """The examples to run first in each test, and a note for each that belongs to no entry."""
    for path in settings.examples:
        if not path.exists():
            raise InputError(f"--examples: {path} does not exist")
    files = [
        file for path in (*settings.examples, settings.out / EXAMPLES) for file in _files(path)
    ]
    alike = defaultdict(list)
    for subject in (*subjects, *left_out) if files else ():
        alike[_signature(subject.entry)].append(subject)
    found, notes, seen = defaultdict(list), [], set()
    for file in files:
        content = read_bytes(file, MAX_BYTES)
        if content in seen:
            continue
        seen.add(content)
        example = decode(content, file)
        entry = example.case.call.entry
        # Kernels get renamed, so an entry that takes the same call will do if the name has gone.
        fitting = [s for s in alike[_signature(entry)] if not s.untestable]
        named = [s for s in fitting if s.entry.bin_filename == entry.bin_filename]
        if not fitting:
            notes.append(f"example {file} was not run: it belongs to no entry of these specs")
            continue
        check_example(example, file)
        for subject in named or fitting:
            found[subject].append(Stored(str(file), content))
    return dict(found), notes


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return sorted(file for file in path.rglob("*.npz") if not file.name.startswith("."))


def _signature(entry: Entry) -> str:
    tensors = [t and (t.dtype, t.sizes) for t in (*entry.inputs, *entry.outputs)]
    attrs = [(attr.name, attr.value if attr.selects else None) for attr in entry.attrs]
    return repr((entry.op, tensors, attrs))
