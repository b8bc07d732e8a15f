"""Reading the spec files and the user's own operators."""

from collections.abc import Sequence

from opcert.conformance.settings.options import Settings
from opcert.reference.catalogue import catalogue
from opcert.reference.declaration import DECLARED
from opcert.reference.registry import is_builtin, load_operators, operators, reporting_errors_in
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError, unknown
from opcert.specs.reader import load_specs
from opcert.strategies.arrays.build import build
from opcert.strategies.drawn import draw_recipes
from opcert.strategies.valid.defaults import default_spec
from opcert.strategies.valid.space import Space, why_untestable


def read_specs(settings: Settings) -> list[Spec]:
    """The spec files, of the chips that were asked for. Also loads the user's operators."""
    for path in settings.operators:
        load_operators(path)
    if settings.pair:
        return [settings.pair.spec(settings.dtype)]
    specs = load_specs(settings.specs) if settings.specs or not settings.catalogue else []
    if settings.catalogue:
        specs.append(catalogue())
    if not settings.specs:
        listed = {entry.op for spec in specs for entry in spec.entries}
        own = [op for name, op in operators().items() if name in set(settings.op) - listed]
        specs += [default_spec(op) for op in own if not is_builtin(op)]
    if not settings.chip:
        return specs
    chips = {spec.chip for spec in specs if spec.chip}
    for chip in settings.chip:
        if not chips:
            raise InputError(f"--chip {chip}: no spec file lies in a config/<chip>/ folder")
        if chip not in chips:
            raise InputError(f"--chip: {unknown('chip', chip, chips)}")
    return [spec for spec in specs if spec.chip in settings.chip]


def try_own_operators(entries: Sequence[Entry]) -> list[str]:
    """Make a few cases of each of the user's operators, to report a mistake in one only once.

    Gives a note for each one that replaces a built-in operator.
    """
    builtin = {op.name for op in DECLARED if is_builtin(op)}
    notes: dict[str, None] = {}
    for entry in entries:
        operator = operators().get(entry.op)
        if operator is None or is_builtin(operator):
            continue
        if operator.name in builtin:
            notes[f"{operator.name} is judged by your own declaration, not by opcert's"] = None
        with reporting_errors_in(operator.function.__code__.co_filename):
            if not why_untestable(entry):
                space = Space(entry)
                for recipe in draw_recipes(space, strided=False, number=0, count=4):
                    build(space, recipe)
    return list(notes)


def operator_names(specs: Sequence[Spec]) -> set[str]:
    """The operator names that a user may write: those in the specs, and those opcert knows."""
    return {entry.op for spec in specs for entry in spec.entries} | set(operators())
