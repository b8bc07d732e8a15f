"""Waivers: known faults, each with its reason, that do not fail a run.

A waiver excuses either failures of some kinds, or a gap. A gap is a status that leaves something
untested: partial, unsupported or no_reference. This module reads and checks waivers, and
../waiving/ applies them.
"""

from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, TypeAdapter, model_validator

from opcert.conformance.settings.conditions import Condition
from opcert.conformance.settings.scope import Scope
from opcert.conformance.settings.values import Allowances, Many, ProfileName, one_of
from opcert.reference.definition import Operator
from opcert.reference.registry import declared_for, operators
from opcert.reports.records import FailureKind, Status
from opcert.reports.verdicts import GAPS
from opcert.specs.allowances import WIDER_BOUNDS
from opcert.specs.documents import Table, check_version, read_toml, validated
from opcert.specs.entry import Entry
from opcert.specs.errors import InputError, unknown

FORMAT_VERSION = 1


class Waiver(Scope):
    """One `waiver` table of a file. `Scope` has the fields that select its tests."""

    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
    #: What it excuses: kinds of failure, such as "value" or "crash", or gaps.
    kind: Annotated[Many[Annotated[str, one_of([*FailureKind, *GAPS])]], Field(min_length=1)]
    #: Types of device, such as "cpu" or "npu".
    device: Many[str] = ()
    #: Wrong values are excused only if they meet this profile.
    profile: ProfileName | None = None
    #: Wrong values are excused only if these allowances would accept them.
    allow: Allowances = ()
    #: Limits it to some cases or elements.
    when: Condition | None = None

    @model_validator(mode="after")
    def _leaves_something_tested(self) -> Self:
        """Refuses a waiver that would excuse every wrong value, or whose keys conflict."""
        if FailureKind.VALUE in self.kind and not (self.profile or self.allow or self.when):
            raise ValueError(
                "a waiver for wrong values needs a looser `profile` or a `when` condition, or "
                "`allow`, so that other faults in the entry still fail"
            )
        for key in "profile", "allow":
            if getattr(self, key) and set(self.kind) != {FailureKind.VALUE}:
                raise ValueError(f'`{key}` goes only with kind = "value"')
        for name in self.allow:
            if name not in WIDER_BOUNDS:
                raise ValueError(f"{name} leaves cases out and excuses none; give it with --allow")
        kinds_with_elements = {FailureKind.VALUE, FailureKind.NONDETERMINISTIC}
        if self.when and self.when.result and not kinds_with_elements.issuperset(self.kind):
            raise ValueError('`when.result` goes only with kind = "value" or "nondeterministic"')
        if self.when and set(self.kind) & set(GAPS):
            raise ValueError(
                "`when` goes only with kinds of failure, not with a status such as unsupported"
            )
        return self

    def on(self, device: str) -> bool:
        """Whether it applies on a device. One for "npu" applies on "npu:0" too."""
        return not self.device or device in self.device or device.partition(":")[0] in self.device

    def covers_gap(self, status: Status) -> bool:
        """Whether it excuses a test with this status. One for unsupported also excuses partial."""
        return status in self.kind or (status is Status.PARTIAL and Status.UNSUPPORTED in self.kind)

    def text(self) -> str:
        parts = [f"{'/'.join(self.kind)} in {self.scope_text()}"]
        if self.device:
            parts.append(f"on {'/'.join(self.device)}")
        if self.profile:
            parts.append(f"within the {self.profile} profile")
        if self.allow:
            parts.append(f"within what {' and '.join(self.allow)} would allow")
        if self.when:
            parts.append(f"when {self.when.text()}")
        return " ".join(parts)


#: By id: the name of a waiver's file and its position there, such as "waivers.toml[0]".
Waivers = Mapping[str, Waiver]


class _WaiverFile(Table):
    format_version: int = FORMAT_VERSION
    waiver: Many[Waiver] = ()


def read_waivers(
    path: Path, label: str, ops: Collection[str], entries: Collection[Entry] = ()
) -> dict[str, Waiver]:
    """The waivers of a file, by id. Each id is `label` and a position, as in "waivers.toml[0]".

    Raises for an operator's name that is not in `ops`, or an input's that is not in `entries`.
    """
    document = read_toml(path)
    # A waiver file may leave its version out, and may write - for _.
    version = document.get("format_version", document.get("format-version", FORMAT_VERSION))
    check_version({"format_version": version}, FORMAT_VERSION, path, "waiver file")
    waivers = validated(TypeAdapter(_WaiverFile), document, path).waiver
    for i, waiver in enumerate(waivers):
        waiver.check_ops(ops, f"{path}: waiver[{i}].op")
        if misspelt := next(_misspellings(waiver, entries), None):
            raise InputError(f"{path}: waiver[{i}].when: {misspelt}")
    return {f"{label}[{i}]": waiver for i, waiver in enumerate(waivers)}


def _misspellings(waiver: Waiver, entries: Collection[Entry]) -> Iterator[str]:
    """A message for each attribute or input in a condition that its operators do not have."""
    if not waiver.when:
        return
    scoped = [op for op in operators().values() if not waiver.op or op.name in waiver.op]
    attrs = {name for op in scoped for name in op.domain.attrs}
    attrs |= {a.name for e in entries if not waiver.op or e.op in waiver.op for a in e.attrs}
    yield from (unknown("attribute", n, attrs) for n in waiver.when.attrs if n not in attrs)
    # Only a spec names inputs, and this run may have none for the waiver's operators.
    if named := [entry for entry in entries if entry.op in waiver.op]:
        inputs = {name for entry in named for name in input_positions(entry, declared_for(entry))}
        yield from (unknown("input", n, inputs) for n in waiver.when.input_names if n not in inputs)


def input_positions(entry: Entry, operator: Operator | None) -> dict[str, int]:
    """The position of each input, by each name that a waiver may use for it.

    An input has its name in the spec file, and also the one in the operator's declaration.
    """
    declared = {name: i for i, name in enumerate(operator.meaning.input_names if operator else ())}
    return declared | {tensor.name: i for i, tensor in enumerate(entry.inputs) if tensor}
