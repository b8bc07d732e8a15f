"""The entries that the settings ask for: one subject for each entry and dtype."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from opcert.conformance.settings.loading import Settings
from opcert.reference.catalogue import catalogue
from opcert.reference.declaration import DECLARED
from opcert.reference.registry import blaming, is_builtin, load_operators, main_dtype, operators
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError, unknown
from opcert.specs.reader import load_specs
from opcert.strategies.build import build
from opcert.strategies.drawn import draw_recipes
from opcert.strategies.space import Space, why_untestable


@dataclass(frozen=True, eq=False)
class Subject:
    entry: Entry
    #: The path of its spec file.
    spec: str
    #: The main input's.
    dtype: str

    @cached_property
    def untestable(self) -> str | None:
        return why_untestable(self.entry)


def read_specs(settings: Settings) -> list[Spec]:
    """The spec files, of the chips that were asked for. Also loads the user's operators."""
    for path in settings.operators:
        load_operators(path)
    specs = load_specs(settings.specs) if settings.specs or not settings.catalogue else []
    if settings.catalogue:
        specs.append(catalogue())
    if not settings.chip:
        return specs
    chips = {entry.chip for spec in specs for entry in spec.entries if entry.chip}
    for chip in settings.chip:
        if not chips:
            raise InputError(f"--chip {chip}: no spec file lies in a config/<chip>/ folder")
        if chip not in chips:
            raise InputError(f"--chip: {unknown('chip', chip, chips)}")
    return [spec for spec in specs if any(entry.chip in settings.chip for entry in spec.entries)]


def subjects_of(specs: Sequence[Spec]) -> list[Subject]:
    return [
        Subject(variant, spec.path, main_dtype(variant))
        for spec in specs
        for entry in spec.entries
        for variant in entry.variants()
    ]


def try_own_operators(subjects: Sequence[Subject]) -> list[str]:
    """Make a few cases of each of the user's operators, so that a mistake in one is said once.

    Gives a note for each that takes a built-in operator's place.
    """
    builtin = {op.name for op in DECLARED if is_builtin(op)}
    notes: dict[str, None] = {}
    for subject in subjects:
        operator = operators().get(subject.entry.op)
        if operator is None or is_builtin(operator):
            continue
        if operator.name in builtin:
            notes[f"{operator.name} is judged by your own declaration, not by opcert's"] = None
        with blaming(operator.function.__code__.co_filename):
            if not subject.untestable:
                space = Space(subject.entry)
                for recipe in draw_recipes(space, strided=False, number=0, count=4):
                    build(space, recipe)
    return list(notes)


def operator_names(specs: Sequence[Spec]) -> set[str]:
    """The names that are not misspellings."""
    return {entry.op for spec in specs for entry in spec.entries} | set(operators())
