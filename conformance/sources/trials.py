"""Trying a kernel before its tests are planned, to learn what it was written for.

In KernelBench, a problem is the file with the reference, and a solution is the file with the
kernel. A solution need only take the sizes that its problem states. A module may also store its
parameters in a form of its own, so that a case cannot vary them. Neither is a fault, so limits are
added to --inputs: "n=4096" fixes a dimension, and "keep weight" leaves a parameter as it is.

A trial is one plain run of the solution and the problem at some sizes. It asks only whether the two
results are roughly equal.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import partial
from itertools import compress

from opcert.backends.outcome import BackendError, Outcome, OutcomeKind
from opcert.backends.session.base import Session
from opcert.conformance.pairs.declaration import Declaration
from opcert.conformance.pairs.kernel.backend import DIFFERING, INTERPRETER, MODE, UNMATCHED
from opcert.conformance.pairs.kernel.trial import Question, TrialBackend
from opcert.conformance.settings.options import Settings
from opcert.conformance.sources.source import Borrow, Caveats
from opcert.reference.domain.axes import Point

#: A result that differs from PyTorch's by more than this, relative to its norm, is not just
#: rounding.
_GROSS = 0.1
#: On a CPU, a trial that costs more elements than this is made only if it is needed.
_QUICK_COST = 1 << 26
#: In Triton's interpreter, one that costs more than this is never made.
_MOST_INTERPRETED_COST = 1 << 23


@dataclass
class _Fitting(Caveats):
    """What the trials have found so far: the limits to add, and what the report must say."""

    #: Further items for --inputs.
    limits: list[str] = field(default_factory=list)

    def keep(self, names: Sequence[str], reason: str) -> None:
        """Leaves these parameters at their initial values, and records that as missing evidence."""
        new = [name for name in names if f"keep {name}" not in self.limits]
        if not new:
            return
        limits = [f"keep {name}" for name in new]
        self.limits += limits
        self.missing_evidence.append(
            f"{', '.join(new)} could not be varied, since {reason}; "
            f'to accept that, add "{", ".join(limits)}" to --inputs'
        )


def fit_to_kernel(
    pair: Declaration, settings: Settings, borrow: Borrow
) -> tuple[Declaration, Caveats]:
    """Gives the pair with any limits that its kernel needs, and what the report must say."""
    fitting = _Fitting()
    if pair.has_unreachable_parameters:
        fitting.missing_evidence.append(
            "the reference reads parameters that could not be varied, since it is no module; "
            'give the two modules themselves, or to accept that, add "keep *" to --inputs'
        )
    # State is a module's parameters and buffers.
    has_state = pair.signature.parameters or pair.reference.convention.constants
    if len(settings.backend) == 1 and (pair.problem or has_state) and pair.can_be_judged:
        target = settings.backend[0]
        factory = partial(TrialBackend, pair.kernel(target))
        # If it cannot be started, its test says why.
        with borrow(target, settings.first_device, factory) as session, suppress(BackendError):
            _keep_unmatched(session, fitting)
            if pair.problem:
                trials = _Trials(session, pair)
                working_sizes = trials.keep_stated(fitting)
                trials.keep_copied(working_sizes, fitting)
    if fitting.limits:
        pair = replace(pair, inputs="; ".join(filter(None, [pair.inputs, *fitting.limits])))
    if not pair.text.has_tensors:
        fitting.notes.append(f'the inputs were taken to be "{pair.signature}"')
    return pair, fitting


def _keep_unmatched(session: Session, fitting: _Fitting) -> None:
    """Keeps each parameter of the reference for which the kernel's module has no tensor.

    It also notes buffers whose values differ. The backend's description lists both kinds by name.
    """
    description = session.open().description
    if names := description.get(DIFFERING):
        fitting.notes.append(f"the two modules hold other values in {names}, which are not copied")
    if names := description.get(UNMATCHED):
        fitting.keep(names.split(", "), "the kernel has no tensor to match")


class _Answer(Enum):
    """How the solution's result compares with PyTorch's in a trial."""

    #: Within `_GROSS` of it. Only then does the solution "work" at those sizes.
    NEAR = auto()
    FAR = auto()
    #: The solution raised an exception, crashed, or made a wrong access to memory.
    REFUSED = auto()
    #: The trial cost too much, was declined, or timed out.
    NOT_TRIED = auto()


class _Trials:
    """Each trial compares a solution with PyTorch, on the problem's own inputs at some sizes."""

    def __init__(self, session: Session, pair: Declaration) -> None:
        assert pair.problem
        self._session = session
        self._pair = pair
        #: For each dimension, the sizes that it may have.
        self._allowed = pair.signature.allowed
        limited_by_user = pair.text.limits(pair.signature)
        #: The stated size of each dimension that may be fixed at that size to suit the solution.
        self._stated: dict[str, int] = {}
        for name, allowed in self._allowed.items():
            size = pair.problem.constants[name]
            if allowed.admits(size) and not allowed.is_fixed and name not in limited_by_user:
                self._stated[name] = size
        #: What the solution said when it last refused some sizes.
        self._refusal = ""

    def keep_stated(self, fitting: _Fitting) -> dict[str, int]:
        """Adds a limit for each dimension at which the solution works only with the stated size.

        Gives the smallest sizes at which it is known to work, or else small ones.
        """
        # 1. If it works at small sizes, it needs no limit.
        small = self._pair.signature.small_sizes()
        first = self._tried(small)
        if first in (_Answer.NEAR, _Answer.NOT_TRIED):
            return small
        refusal = self._refusal
        # 2. Look for stated sizes at which it works. If there are none, no limit would help.
        sizes, answer = self._working(small, is_needed=first is _Answer.REFUSED)
        doubt = "it may take only the stated sizes, which are too large to be tried here"
        if answer is _Answer.NOT_TRIED and self._is_about_sizes(refusal):
            fitting.untestable = f"the solution refuses small sizes ({refusal}); {doubt}"
        elif answer is _Answer.NOT_TRIED:
            fitting.notes.append(f"the solution fails at small sizes; {doubt}")
        if answer is not _Answer.NEAR:
            return small
        # 3. Make each dimension small again, the largest first, if the solution still works.
        for name in sorted(self._stated, key=lambda name: -self._stated[name]):
            smaller = sizes | {name: small[name]}
            if smaller not in (sizes, small) and self._works_at(smaller):
                sizes = smaller
        # 4. Fix the dimensions that are left, unless the solution takes other large sizes too.
        needed = [name for name in self._stated if sizes[name] != small[name]]
        limits = [f"{name}={sizes[name]}" for name in needed if not self._takes_half(name, sizes)]
        if limits:
            fitting.limits += limits
            fitting.shortfalls.append(f"the solution takes only the stated {', '.join(limits)}")
        return sizes

    def _takes_half(self, name: str, sizes: dict[str, int]) -> bool:
        """Whether the solution also works with this dimension at 50% of its size.

        If so, it is meant for any size. Its failure at small sizes is then a fault, such as a bad
        tail, which a limit must not hide.
        """
        return self._works_at(sizes | {name: self._allowed[name].at_least(sizes[name] // 2)})

    def _works_at(self, sizes: Mapping[str, int]) -> bool:
        return self._tried(sizes, is_needed=True) is _Answer.NEAR

    def _is_about_sizes(self, refusal: str) -> bool:
        """Whether an error looks like a check of sizes: an assertion, or it names a stated size."""
        numbers = set(map(int, re.findall(r"\d+", refusal)))
        return refusal.startswith("AssertionError") or not numbers.isdisjoint(self._stated.values())

    def _working(self, small: dict[str, int], is_needed: bool) -> tuple[dict[str, int], _Answer]:
        """Looks for sizes at which the solution works. Gives the last sizes tried, and the answer.

        It tries one dimension at its stated size and the others small, which is cheap. Then it
        tries all but one at their stated sizes, and then all. `is_needed` applies to that last
        trial.
        """
        all_stated = small | self._stated
        candidates = []
        if len(self._stated) > 1:
            candidates += [small | {name: size} for name, size in self._stated.items()]
        if len(self._stated) > 2:
            candidates += [all_stated | {name: small[name]} for name in self._stated]
        for sizes in candidates:
            if self._tried(sizes) is _Answer.NEAR:
                return sizes, _Answer.NEAR
        return all_stated, self._tried(all_stated, is_needed)

    def keep_copied(self, sizes: Mapping[str, int], fitting: _Fitting) -> None:
        """Keeps each parameter that the solution copied when it was built.

        The copy would not follow a new value, so a case that varied it would fail a right kernel.
        """
        if parameters := self._pair.signature.parameters:
            outcome = self._ask(Question.COPIED, sizes, len(parameters))
            marks = outcome.outputs[0] if outcome.outputs else ()
            names = [tensor.name for tensor in compress(parameters, marks)]
            fitting.keep(names, "the solution reads a copy of its own")

    def _can_afford(self, sizes: Mapping[str, int], is_needed: bool) -> bool:
        """Whether a trial is quick enough to make. `is_needed` accepts a slow one on a CPU."""
        if not self._session.device.startswith("cpu"):
            return True
        cost = self._pair.sizing.cost(Point((), sizes))
        if self._session.open().description.get(MODE) == INTERPRETER:
            return cost <= _MOST_INTERPRETED_COST
        return is_needed or cost <= _QUICK_COST

    def _tried(self, sizes: Mapping[str, int], is_needed: bool = False) -> _Answer:
        """Makes one trial at these sizes, if it can be afforded."""
        if not self._can_afford(sizes, is_needed):
            return _Answer.NOT_TRIED
        outcome = self._ask(Question.DISTANCE, sizes, 1)
        if outcome.kind in (OutcomeKind.DECLINED, OutcomeKind.TIMEOUT):
            return _Answer.NOT_TRIED
        if not outcome.outputs:
            message = outcome.stray_access or outcome.race or outcome.message
            self._refusal = message.partition("\n")[0].strip(": ")
            return _Answer.REFUSED
        distance = outcome.outputs[0][0]
        return _Answer.NEAR if distance <= _GROSS else _Answer.FAR

    def _ask(self, question: Question, sizes: Mapping[str, int], answers: int) -> Outcome:
        """Asks the trial backend a question, as a call whose output has `answers` numbers."""
        case = question.at(sizes, self._pair.reference.dtype, answers)
        return self._session.run(case, self._session.spec.compile_timeout)
