"""Spec files as the source of tests. Each entry is judged by the operator that it names."""

from collections.abc import Mapping, Sequence

from opcert.backends.session.base import BackendSpec
from opcert.conformance.settings.options import Settings
from opcert.conformance.sources.source import Claim, Policy, Source, StoredExample, run_command
from opcert.conformance.sources.stored import check_example
from opcert.reference.catalogue import catalogue
from opcert.reference.declaration import DECLARED
from opcert.reference.definition import Operator
from opcert.reference.entries import completed
from opcert.reference.registry import (
    declared_for,
    is_builtin,
    load_operators,
    operators,
    reporting_errors_in,
)
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError, unknown
from opcert.specs.imports import long_lived
from opcert.specs.reader import load_specs
from opcert.strategies.required import COST_IN_A_LIBRARY
from opcert.strategies.valid.defaults import default_spec
from opcert.strategies.valid.space import Space, why_untestable


class SpecFiles(Source):
    """The entries of spec files and of the catalogue. source.py says what each method is for."""

    has_builtin_backends = True

    def __init__(self) -> None:
        #: A cache for `_can_test`, which is slow, and is asked about the same entry for many
        #: examples.
        self._is_testable: dict[Entry, bool] = {}

    @property
    def policy(self) -> Policy:
        return Policy(COST_IN_A_LIBRARY)

    @long_lived()
    def specs(self, settings: Settings) -> list[Spec]:
        """The spec files that the settings name. This also loads the user's operators."""
        for path in settings.operators:
            load_operators(path)
        if settings.specs:
            specs = load_specs(settings.specs)
            if settings.catalogue:
                specs.append(catalogue())
        else:
            specs = [catalogue()] if settings.catalogue else load_specs(())  # the bundled ones
            specs += _default_specs(settings.op, specs)
        return _of_chips(specs, settings.chip) if settings.chip else specs

    def operator_of(self, entry: Entry) -> Operator | None:
        return declared_for(entry)

    def dtype_filter(self, settings: Settings) -> tuple[str, ...]:
        return tuple(settings.dtype)

    def backend_spec(self, named: BackendSpec) -> BackendSpec:
        return named

    def command(self, settings: Settings, keyword: str | None) -> tuple[str, ...]:
        return run_command(settings, keyword)

    def replay_arguments(self, settings: Settings, dtype: str) -> list[str]:
        return settings.arguments("operators")

    def try_entries(self, entries: Sequence[Entry]) -> list[str]:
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
            with reporting_errors_in(operator.meaning.function.__code__.co_filename):
                if not why_untestable(entry):
                    _build_a_few_cases(entry)
        return list(notes)

    def claim(
        self, stored: StoredExample, by_op: Mapping[str, Sequence[Entry]], settings: Settings
    ) -> Claim:
        """Claims an example for the entry of the same name, if that still takes its call.

        Kernels get renamed. So if there is no such entry, every entry that takes the call runs it.
        """
        called = stored.example.case.call.entry
        entries = by_op.get(called.op, ())
        fitting = [entry for entry in entries if _takes(entry, called) and self._can_test(entry)]
        if not fitting:
            return Claim(why_not="it belongs to no entry of these specs")
        check_example(stored.example, stored.file, self)
        named = [entry for entry in fitting if entry.bin_filename == called.bin_filename]
        return Claim(dict.fromkeys(named or fitting, stored.content))

    def _can_test(self, entry: Entry) -> bool:
        if entry not in self._is_testable:
            self._is_testable[entry] = not why_untestable(entry)
        return self._is_testable[entry]


def _default_specs(ops: Sequence[str], specs: Sequence[Spec]) -> list[Spec]:
    """A default spec for each of the user's own operators that --op names and no spec lists."""
    unlisted = set(ops) - {entry.op for spec in specs for entry in spec.entries}
    return [
        default_spec(operator)
        for name, operator in operators().items()
        if name in unlisted and not is_builtin(operator)
    ]


def _of_chips(specs: Sequence[Spec], chips: Sequence[str]) -> list[Spec]:
    """The specs that are for one of these chips. Raises for a chip that no spec is for."""
    known = {spec.chip for spec in specs if spec.chip}
    for chip in chips:
        if not known:
            raise InputError(f"--chip {chip}: no spec file lies in a config/<chip>/ folder")
        if chip not in known:
            raise InputError(f"--chip: {unknown('chip', chip, known)}")
    return [spec for spec in specs if spec.chip in chips]


def _takes(entry: Entry, called: Entry) -> bool:
    """Whether the kernel of `entry` takes a call that was stored with the entry `called`.

    The dtypes, fixed sizes and fixed attributes must agree. The call may omit optional inputs. It
    may omit a required one only if both entries have the same name.
    """
    # A call's entry also lists the outputs that are written in place, which a spec may omit.
    entry = completed(entry, declared_for(entry))
    lacks_required = any(
        tensor and not tensor.optional and not given
        for tensor, given in zip(entry.inputs, called.inputs, strict=False)
    )
    if lacks_required and entry.bin_filename != called.bin_filename:
        return False
    free = {attr.name for attr in entry.attrs if not attr.selects}  # attributes of any value
    return _signature(entry.narrowed_like(called), free) == _signature(called, free)


def _signature(entry: Entry, free: set[str]) -> str:
    """What decides the calls that an entry takes, as text to compare.

    An attribute's value is included only if the kernel takes just that value (`selects`), and the
    attribute is not in `free`.
    """
    tensors = [(x.dtype, x.sizes) if x else None for x in (*entry.inputs, *entry.outputs)]
    attrs = [(a.name, a.value if a.selects and a.name not in free else None) for a in entry.attrs]
    return repr((entry.op, tensors, attrs))


def _build_a_few_cases(entry: Entry) -> None:
    # Imported late, since the controller of a pool has no other need of Hypothesis.
    from opcert.strategies.arrays.build import build
    from opcert.strategies.drawn import draw_recipes

    space = Space(entry)
    for recipe in draw_recipes(space, strided=False, number=0, count=4):
        build(space, recipe)
