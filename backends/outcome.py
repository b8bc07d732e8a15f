"""What comes back from a backend.

Each call gives an `Outcome`: its outputs, or how it went wrong, and anything else that was seen,
such as a changed input. It says only what happened. Whether that is right is judged elsewhere.
"""

import zlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from opcert.specs.allowances import Allowance
from opcert.specs.call import Call, Case, Sharing
from opcert.specs.dtypes import Array
from opcert.specs.enums import TextEnum
from opcert.specs.errors import ExplainedError


class BackendError(ExplainedError):
    """The backend cannot be imported, started or asked. The message is for the user."""


class OutOfTime(BackendError):
    """A session's deadline has passed."""


class StrayWrite(Exception):
    """A backend has found that its call wrote outside a tensor. The message says which."""


class OutcomeKind(TextEnum):
    RETURNED = "returned"
    DECLINED = "declined"
    EXCEPTION = "exception"
    OUT_OF_BOUNDS = "out_of_bounds"
    CRASH = "crash"
    TIMEOUT = "timeout"

    @property
    def needs_restart(self) -> bool:
        """Whether the backend's process, or its device, may have been left in a bad state."""
        return self not in (OutcomeKind.RETURNED, OutcomeKind.DECLINED)


@dataclass(frozen=True, eq=False)
class Unwritten:
    """Output elements that a kernel never wrote. They are wrong, whatever values they have."""

    #: A position in the outcome's `outputs`.
    output: int
    #: Flat indices, ascending.
    elements: Array
    message: str

    @classmethod
    def marked(cls, output: int, marks: Array, label: str) -> "Unwritten":
        """From a flat array that is non-zero at each such element. `label` names the output."""
        (elements,) = marks.nonzero()
        verb = "was" if elements.size == 1 else "were"
        share = f"{elements.size:,} of {marks.size:,} elements of {label}"
        return cls(output, elements, f"{share} {verb} never written")


def turn_of(call: Call) -> int:
    """A hash that tells a call from others, even of one shape. It picks Triton's configurations."""
    return zlib.crc32(repr([(x.shape, x.flat[:16].tobytes()) for x in call.inputs]).encode())


class Tuning(NamedTuple):
    """The configuration that an autotuned Triton kernel ran in, and how many it had in all."""

    kernel: str
    configuration: str
    choices: int


class Launches(NamedTuple):
    """Which of the Triton kernels in a user's code have run, in one call or in several.

    The code may have a *fallback*: a path in plain PyTorch that it takes in place of a kernel. If
    only that ran, a pass says nothing about the kernel.
    """

    #: The names of the kernels that ran.
    launched: frozenset[str]
    #: The kernels that a guard such as `if x.is_cuda` may keep from running here.
    guarded: frozenset[str]
    #: Whether the code also has CUDA source, which cannot have run here.
    skips_cuda: bool = False
    #: The shortcuts that the compiled code of the launched kernels takes.
    shortcuts: frozenset[Allowance] = frozenset()
    #: For one call only.
    tunings: tuple[Tuning, ...] = ()

    def joined(self, other: "Launches") -> "Launches":
        return self._replace(
            launched=self.launched | other.launched, shortcuts=self.shortcuts | other.shortcuts
        )

    @property
    def what_is_missing(self) -> str | None:
        """Why only a fallback may have been checked, or None if the real kernels ran."""
        if self.skips_cuda:
            return "its CUDA source did not run, so only a fallback was checked; give a GPU"
        if not self.launched:
            return "its code refers to Triton kernels, but it launched none that ran"
        if names := ", ".join(sorted(self.guarded - self.launched)):
            return f"its code asks is_cuda, and it never launched the Triton kernel {names}"
        return None


class EarlierCall(NamedTuple):
    """A call that the backend has had since it was last opened."""

    #: What the backend might have cached something by: the operator and its first input's shape.
    cache_key: object
    #: Makes the call's case again, so that its arrays need not be kept.
    rebuild: Callable[[], Case]


@dataclass(eq=False)
class Outcome:
    """What came of one call. protocol/calls.py and process/replies.py carry each field across."""

    kind: OutcomeKind
    outputs: tuple[Array, ...] = ()
    message: str = ""
    #: A traceback, or the last that the process printed.
    log: str = ""
    #: Says which input the call changed, if it changed one.
    changed: str | None = None
    unwritten: Unwritten | None = None
    #: If the case was run more than once, the other sets of outputs. All of them must be right.
    alternatives: tuple[tuple[Array, ...], ...] = ()
    seconds: float = 0.0

    # The next ones are set only in a check of a kernel against a PyTorch function.
    #: Says how the result's tuples and dicts differ from the reference's, in place of outputs.
    wrong_nesting: str | None = None
    #: Each says what an interpreted Triton kernel was about to do, in place of outputs: touch
    #: memory outside a tensor, or race with another program. It was stopped, so no harm was done.
    stray_access: str | None = None
    race: str | None = None
    #: How the call that gave the `alternatives` differed from the first, in words.
    alternative_cause: str | None = None
    #: The pairs of tensors that share memory after the call. Arguments are numbered before results.
    sharing: Sharing = frozenset()
    #: Says which output a later call changed, if it changed one.
    overwritten: str | None = None
    #: None if the user's code refers to no Triton or CUDA kernel.
    launches: Launches | None = None
    #: How much work Triton's interpreter did. One unit is the time that opcert takes to bound one
    #: element; see triton/launches.py.
    work: int = 0
    #: How many graphs or variants of kernels had to be compiled for this call.
    compiles: int = 0
    #: Each says what goes wrong at another size, which the check reaches but cannot interpret
    #: whole: an offset wraps, or a launch fails. pairs/kernel/reach.py chooses the cases for these.
    wraps_when_large: str | None = None
    fails_when_large: str | None = None
    #: Why such a size could not be tried.
    untried_when_large: str | None = None
    #: What else was seen at such sizes, if it is no fault.
    remark: str | None = None

    # The session fills in the rest.
    #: Gives the calls that this backend had before this one.
    earlier_calls: Callable[[], Sequence[EarlierCall]] = tuple
    #: The backend had to be stopped after this call.
    stopped: bool = False
    #: True if the call went wrong, but the reference refuses this case too. The judge then puts
    #: this outcome in place of the real one, so that the kernel is not blamed.
    is_invalid: bool = False

    @property
    def is_out_of_device_memory(self) -> bool:
        """Whether the call raised PyTorch's error for that."""
        return self.kind is OutcomeKind.EXCEPTION and self.message.startswith("OutOfMemoryError:")

    @property
    def is_too_slow(self) -> bool:
        """Whether Triton's interpreter gave the call up, since it would have taken too long."""
        return self.kind is OutcomeKind.DECLINED and self.work > 0


class Notice(TextEnum):
    """What a backend's process may say before it answers. See docs/reference/protocol.md."""

    #: With True or False. It restarts the time limit: the one for compiling, or for running.
    COMPILING = "compiling"
    #: With a message. The kernel has gone outside a buffer, and is still running.
    OVERRAN = "overran"
    #: A long request is still arriving. It restarts the time limit.
    READING = "reading"
    #: With a message. The runner cannot go on, and no kernel is to blame.
    BROKEN = "broken"
    #: With an exit code. The backend's process has ended.
    ENDED = "ended"


#: Sends a notice, with its value, to the session.
Notify = Callable[[Notice, Any], None]
