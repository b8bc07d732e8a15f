"""A PyTorch function as the source of tests. The backends are then kernels for that function.

A pair is a kernel and the PyTorch function that it should match. Its `Declaration`, from ../pairs/,
makes the operator, an entry for each dtype, and the backend that wraps the kernel. This module fits
those to the `Source` interface. source.py says what each method is for.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from opcert.backends.session.base import EXEC, BackendSpec
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.stored import fitted, is_admitted, other_scalars
from opcert.conformance.settings.options import CHECK_OPTIONS, OPTIONS, Settings
from opcert.conformance.sources.source import (
    Borrow,
    Caveats,
    Claim,
    Policy,
    Source,
    StoredExample,
    run_command,
)
from opcert.conformance.sources.trials import fit_to_kernel
from opcert.reference.definition import Operator
from opcert.reports.examples.file import Example, encode
from opcert.specs.entry import Entry, Spec
from opcert.specs.errors import InputError
from opcert.strategies.required import COST_IN_A_CHECK

#: A case is slow if it costs more than this many elements.
_SLOW_COST = 1 << 14


@dataclass(frozen=True)
class PairSource(Source):
    pair: Declaration

    @classmethod
    def named(cls, reference: str, settings: Settings, folder: Path) -> "PairSource":
        """The source for a reference that is given by name, as with --reference."""
        pair = Declaration(
            reference,
            settings.inputs,
            examples=None,
            dtype=next(iter(settings.dtype), None),
            backward=settings.backward,
            max_elements=settings.max_elements,
            folder=folder,
        )
        return cls(pair)

    @property
    def policy(self) -> Policy:
        return Policy(
            COST_IN_A_CHECK,
            needs_evidence=True,
            compiles_at_first_call=True,
            has_only_slow_cases=self.pair.sizing.family.least_cost > _SLOW_COST,
            stated_sizes=self.pair.sizing.capacity,
        )

    def specs(self, settings: Settings) -> list[Spec]:
        return [self.pair.spec(settings.dtype)]

    def operator_of(self, entry: Entry) -> Operator | None:
        return self.pair.operator if entry.op == self.pair.name else None

    def dtype_filter(self, settings: Settings) -> tuple[str, ...]:
        # No filter: --dtype has already chosen the entries, and an entry may have no float input.
        return ()

    def backend_spec(self, named: BackendSpec) -> BackendSpec:
        if named.target.startswith(EXEC):
            raise InputError(f"--reference does not go with a backend that is a command ({EXEC})")
        return replace(named, factory=self.pair.kernel(named.target))

    def fitted_to_backend(self, settings: Settings, borrow: Borrow) -> tuple[Source, Caveats]:
        if not settings.backend:
            raise InputError("--reference: name the kernel too, with --backend")
        pair, caveats = fit_to_kernel(self.pair, settings, borrow)
        return PairSource(pair), caveats

    def command(self, settings: Settings, keyword: str | None) -> tuple[str, ...]:
        """`opcert check` if that takes all the settings, and otherwise `opcert run`.

        Empty for `check_kernel`, whose kernel is an object (`given_kernel`) that no command can
        name.
        """
        if self.pair.given_kernel is not None:
            return ()
        beyond_check = settings.arguments(*OPTIONS.keys() - {*CHECK_OPTIONS, "backend"})
        if beyond_check or keyword or len(settings.backend) > 1 or len(settings.device) > 1:
            return run_command(settings, keyword)
        return "opcert", "check", *settings.backend, *settings.arguments(*CHECK_OPTIONS)

    def replay_arguments(self, settings: Settings, dtype: str) -> list[str] | None:
        if self.pair.given_kernel is not None:
            return None
        # The pair's inputs include any limits that trials.py added to suit the kernel.
        as_run = replace(settings, inputs=self.pair.inputs, dtype=(dtype,))
        return as_run.arguments("operators", "reference", "inputs", "backward", "dtype")

    def adopted(self, example: Example, name: object) -> Example:
        if others := other_scalars(example.case, self.pair):
            raise InputError(f"{name}: its call has {', '.join(others)}; give that in --inputs")
        return self._fitted(example) or example

    def claim(
        self, stored: StoredExample, by_op: Mapping[str, Sequence[Entry]], settings: Settings
    ) -> Claim:
        """Claims an example whose calls this check could have made, for the entry of its dtype."""
        entries = by_op.get(self.pair.name, ())
        # The output folder may hold the examples of many other checks.
        if not (stored.is_given or _is_of_this_check(stored.example, settings, entries)):
            return Claim()
        example = self._fitted(stored.example)
        if example and self._admits(example):
            entry = example.case.call.entry
            if entry in entries and (content := encode(example)):
                return Claim({entry: content})
        return Claim(why_not="this check takes no such call" if stored.is_given else None)

    def _admits(self, example: Example) -> bool:
        """Whether all the example's calls are within this check's limits on sizes and values."""
        return all(is_admitted(case, self.pair) for case in (*example.earlier, example.case))

    def _fitted(self, example: Example) -> Example | None:
        """The example with its calls rebuilt on this pair's entries. None if one does not fit."""
        cases = []
        for stored in (*example.earlier, example.case):
            try:
                case = fitted(stored, self.pair)
            except Exception:  # the reference may raise anything on another function's inputs
                return None
            if case is None:
                return None
            cases.append(case)
        return replace(example, case=cases[-1], earlier=tuple(cases[:-1]))


def _is_of_this_check(example: Example, settings: Settings, entries: Sequence[Entry]) -> bool:
    """Whether an example was found with this kernel, and on one of these entries."""
    names = {entry.bin_filename for entry in entries}
    is_of_this_kernel = example.settings.target in settings.backend
    return is_of_this_kernel and example.case.call.entry.bin_filename in names
