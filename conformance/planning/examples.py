"""Checking stored examples, and finding the entries that they belong to."""

import zlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from opcert.conformance.settings.options import Settings
from opcert.reference.acceptance.profiles import Profile
from opcert.reference.evaluation import expect
from opcert.reference.registry import (
    completed,
    is_builtin,
    load_operators,
    operators,
    why_no_reference,
)
from opcert.reports.examples.file import EXAMPLES, MAX_BYTES, Example, decode, encode, read_example
from opcert.reports.files import shell_command
from opcert.reports.ledger import GIVEN_EXAMPLE, LEFT_EXAMPLE
from opcert.specs.call import Case
from opcert.specs.documents import read_bytes
from opcert.specs.dtypes import name_of
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError, unknown
from opcert.specs.folders import files_below
from opcert.strategies.valid.space import why_untestable

if TYPE_CHECKING:
    from opcert.conformance.pairs.declaration import Declaration


def load_example(source: Path | bytes, settings: Settings) -> Example:
    """Read and check an example, given its file or its content, for the user's operators too."""
    for path in settings.operators:
        load_operators(path)
    name = source if isinstance(source, Path) else "the example"
    example = read_example(source) if isinstance(source, Path) else decode(source, name)
    if settings.pair:
        from opcert.conformance.pairs.stored import other_scalars

        if others := other_scalars(example.case, settings.pair):
            raise InputError(f"{name}: its call has {', '.join(others)}; give that in --inputs")
        example = _fitted(example, settings.pair) or example
    check_example(example, name)
    return example


def _fitted(example: Example, pair: "Declaration") -> Example | None:
    """With its calls as the pair's own, if they can be."""
    from opcert.conformance.pairs.stored import fitted

    try:
        cases = [fitted(case, pair) for case in (*example.earlier, example.case)]
    except Exception:  # whatever the reference makes of another function's inputs
        return None
    if (own := [case for case in cases if case]) != cases:
        return None
    return replace(example, case=own[-1], earlier=tuple(own[:-1]))


def check_example(example: Example, source: object) -> None:
    """Refuse an example whose calls the reference cannot judge."""
    if example.settings.profile not in list(Profile):
        raise InputError(f"{source}: {unknown('profile', example.settings.profile, Profile)}")
    for case in (*example.earlier, example.case):
        entry = case.call.entry
        if entry.op not in operators():
            raise InputError(f"{source}: unknown operator {entry.op!r}; {_how_to_give(example)}")
        if reason := why_no_reference(entry) or _inconsistency(case):
            hint = f"; if this {entry.op} is your own, give it with --operators"
            hint *= is_builtin(operators()[entry.op])
            raise InputError(f"{source}: this example cannot be judged: {reason}{hint}")


def _how_to_give(example: Example) -> str:
    """A file must not choose code to run, so the user is only told what it names."""
    words = example.failure.replay_arguments
    if any(word.startswith("--reference=") for word in words):
        flags = "--reference=", "--inputs=", "--backward", "--dtype="
        return f"it was found with {shell_command([w for w in words if w.startswith(flags)])}"
    return "give it with --operators" if words else "give it with --reference and --inputs"


def _inconsistency(case: Case) -> str | None:
    call = case.call
    dtypes = [None if array is None else name_of(array.dtype) for array in call.inputs]
    counted = len(case.counts) == len(call.entry.inputs) and sum(case.counts) == len(dtypes)
    if not counted or dtypes != [spec and spec.dtype for _, spec, _ in case.slots]:
        return "its inputs are not those of its entry"
    try:
        outputs = tuple((output.shape, output.dtype) for output in expect(case))
    except Exception as error:  # whatever an operator's function makes of invalid inputs
        return f"its inputs are outside the operator's domain ({type(error).__name__}: {error})"
    return None if outputs == call.outputs else "its outputs do not follow from its inputs"


def gather_examples(
    settings: Settings, entries: Sequence[Entry]
) -> tuple[dict[Entry, dict[str, bytes]], list[str]]:
    """Each entry's examples by name, and a note for each file that fits no entry."""
    for path in settings.examples:
        if not path.exists():
            raise InputError(f"--examples: {path} does not exist")
    given = dict.fromkeys(file for path in settings.examples for file in _files(path))
    files = [*given, *_files(settings.out / EXAMPLES)]
    alike = defaultdict(list)
    for entry in dict.fromkeys(entries) if files else ():
        alike[entry.op].append(entry)
    found, notes, seen = defaultdict[Entry, dict[str, bytes]](dict), [], set()
    untestable = cache(why_untestable)  # slow, and many examples share an entry
    for file in files:
        content = read_bytes(file, MAX_BYTES)
        if content in seen:
            continue
        seen.add(content)
        example = decode(content, file)
        name = f"{GIVEN_EXAMPLE if file in given else LEFT_EXAMPLE}{zlib.crc32(content):08x}"
        if settings.pair:
            # The output folder may hold the examples of many other checks.
            if file in given or _is_of_this_check(example, settings, entries):
                own = _admitted(example, settings.pair)
                if own and own.case.call.entry in entries and (fitted := encode(own)):
                    found[own.case.call.entry][name] = fitted
                elif file in given:
                    notes.append(f"example {file} was not run: this check takes no such call")
            continue
        entry = example.case.call.entry
        # Kernels get renamed, so if the name has gone, any entry that takes this call will do.
        fitting = [o for o in alike[entry.op] if _takes(o, entry) and not untestable(o)]
        named = [other for other in fitting if other.bin_filename == entry.bin_filename]
        if not fitting:
            notes.append(f"example {file} was not run: it belongs to no entry of these specs")
            continue
        check_example(example, file)
        for owner in named or fitting:
            found[owner][name] = content
    return dict(found), notes


def _is_of_this_check(example: Example, settings: Settings, entries: Sequence[Entry]) -> bool:
    names = {entry.bin_filename for entry in entries}
    is_own_kernel = example.settings.target in settings.backend
    return is_own_kernel and example.case.call.entry.bin_filename in names


def _admitted(example: Example, pair: "Declaration") -> Example | None:
    """It may have been found under other limits, and still keep to these."""
    from opcert.conformance.pairs.stored import is_admitted

    own = _fitted(example, pair)
    return own if own and all(is_admitted(one, pair) for one in (*own.earlier, own.case)) else None


def _files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    return files_below(path, "*.npz") if path.is_dir() else []


def _takes(entry: Entry, called: Entry) -> bool:
    """Whether an entry's kernel takes the calls of another, which may leave tensors out."""
    entry = completed(entry)
    pairs = zip(entry.inputs, called.inputs, strict=False)
    lacks_required = any(own and not own.optional and not given for own, given in pairs)
    if lacks_required and entry.bin_filename != called.bin_filename:
        return False
    free = {attr.name for attr in entry.attrs if not attr.selects}  # it takes any value of these
    return _signature(entry.narrowed_like(called), free) == _signature(called, free)


def _signature(entry: Entry, free: set[str]) -> str:
    tensors = [t and (t.dtype, t.sizes) for t in (*entry.inputs, *entry.outputs)]
    attrs = [(a.name, a.value if a.selects and a.name not in free else None) for a in entry.attrs]
    return repr((entry.op, tensors, attrs))
