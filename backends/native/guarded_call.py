"""Running one case on a native library twice: with a guard page after each tensor, then before.

A *guard page* may not be touched, so an access just outside a tensor faults. Outputs start full of
*poison*, a known byte, so an element that was never written shows. buffers.py draws the layout.
After an *overrun*, the case is run again with some *leeway* between the tensor and its guard, to
measure how far the kernel goes.

../runners/c/ does the same for machines that have no Python, and its tests compare the two. This
one is for `--backend lib.so`, which must work with no compiler, and under a debugger in opcert's
own process.
"""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from opcert.backends.memory import change_message, rounded_up
from opcert.backends.native import abi
from opcert.backends.native.buffers import FILLS, Buffer, Fill, Side
from opcert.backends.native.library import Library, ReturnStatus
from opcert.backends.native.trap import Overrun, Overruns, Trap
from opcert.backends.outcome import Notice, Notify, Outcome, OutcomeKind, Unwritten
from opcert.specs.dtypes import Array

#: Measuring an overrun stops at a leeway of this many bytes, or after about this many seconds.
_FARTHEST = 1 << 18
_MEASURING_SECONDS = 5.0
#: After a run that takes longer than this, the time limit is restarted, since it is meant for one
#: run and not for all the runs of a case.
_SLOW_SECONDS = 0.005


class _Setup(NamedTuple):
    """How to make one run: which guard the buffers lie against, their fill, and the function."""

    side: Side
    fill: Fill
    function: str = "opcert_run"


class _Ended(Exception):
    """A run has given no outputs, so the case ends with this outcome."""

    def __init__(self, kind: OutcomeKind, message: str) -> None:
        self.outcome = Outcome(kind, message=message)


class GuardedCall:
    """The runs of one case. Make one for each case, and call `outcome` once."""

    def __init__(
        self,
        library: Library,
        trap: Trap,
        call: abi.CallStruct,
        buffers: Sequence[Buffer],
        notify: Notify,
    ) -> None:
        self.library = library
        self.trap = trap
        self.call = call
        self.buffers = buffers
        self.notify = notify
        by_output = {b.tensor.output: b for b in buffers if b.tensor.output is not None}
        self.outputs = [by_output[k] for k in sorted(by_output)]
        #: The distinct sets of outputs. A kernel may take another path at another address.
        self._results: list[tuple[Array, ...]] = []
        #: A message about the first input that a run changed.
        self._changed: str | None = None

    def outcome(self) -> Outcome:
        """Run the case two to four times, and report what happened."""
        unwritten = None
        try:
            if self.library.has("opcert_prepare"):
                self.notify(Notice.COMPILING, True)
                self._run_checked(_Setup(Side.END, FILLS[0], "opcert_prepare"))
                self.notify(Notice.COMPILING, False)
            for side, fills in ((Side.END, FILLS), (Side.START, FILLS[::-1])):
                found = self._run_against(side, *fills)
                if found and not unwritten:
                    unwritten = found
                    outputs_with_poison = self._contents()
        except _Ended as ended:
            return ended.outcome
        if unwritten:
            return Outcome(
                OutcomeKind.RETURNED,
                outputs_with_poison,
                changed=self._changed,
                unwritten=unwritten,
            )
        first, *others = self._results
        return Outcome(
            OutcomeKind.RETURNED, first, changed=self._changed, alternatives=tuple(others)
        )

    def _run_against(self, side: Side, fill: Fill, other: Fill) -> Unwritten | None:
        """Run with every buffer against one guard. Returns the unwritten elements, or None.

        The poison may happen to be an element's right value. So an element counts as unwritten only
        if a second run, at the same address and with the `other` fill, leaves that poison in it
        too.
        """
        suspects = self._poisoned_after(_Setup(side, fill))
        if not any(marks.any() for marks in suspects):
            return None
        again = self._poisoned_after(_Setup(side, other))
        for k, buffer in enumerate(self.outputs):
            marks = suspects[k] & again[k]
            if marks.any():
                return Unwritten.marked(k, marks, buffer.tensor.label)
        return None

    def _poisoned_after(self, setup: _Setup) -> list[Array]:
        """Run once and keep the outputs. Gives, for each, which elements still hold the poison."""
        self._run_checked(setup)
        is_known = any(all(map(Buffer.holds, self.outputs, known)) for known in self._results)
        if not is_known:
            self._results.append(self._contents())
        return [buffer.poisoned(setup.fill) for buffer in self.outputs]

    def _contents(self) -> tuple[Array, ...]:
        return tuple(buffer.contents() for buffer in self.outputs)

    def _run_checked(self, setup: _Setup) -> None:
        """Run once. Raises _Ended after an overrun, or a status other than OK."""
        status, overruns = self._run(setup)
        if overruns:
            self._warn(overruns)
            deadline = time.monotonic() + _MEASURING_SECONDS
            for key, overrun in overruns.items():
                overruns[key] = self._measured(overrun, setup, deadline)
            raise _Ended(OutcomeKind.OUT_OF_BOUNDS, str(overruns))
        if status.code == abi.UNSUPPORTED:
            raise _Ended(OutcomeKind.DECLINED, status.message or "no reason given")
        if status.code != abi.OK:
            raise _Ended(OutcomeKind.EXCEPTION, status.failure(setup.function))
        for buffer in self.buffers:
            element = None if self._changed else buffer.first_change()
            if element is not None:
                self._changed = change_message(buffer.tensor.label, element)

    def _run(
        self, setup: _Setup, moved: Overrun | None = None, leeway: int = 0
    ) -> tuple[ReturnStatus, Overruns]:
        """Place the buffers, run once, and return the status and all the overruns that were seen.

        `moved` is an overrun that is being measured. Its buffer is placed against the guard on that
        overrun's side, `leeway` bytes from it.
        """
        for buffer in self.buffers:
            if moved and buffer is moved.buffer:
                buffer.place(moved.side, setup.fill, leeway)
            else:
                buffer.place(setup.side, setup.fill)
        began = time.monotonic()
        run = partial(self.library.status, setup.function, self.call)
        # A run that only measures a known overrun has no news, and there may be dozens of them.
        status, overruns = self.trap.watch(run, self.buffers, None if moved else self._warn)
        if time.monotonic() - began > _SLOW_SECONDS:
            # This notice restarts the time limit, whichever value it has.
            self.notify(Notice.COMPILING, setup.function == "opcert_prepare")
        for buffer in self.buffers:
            for side, reach in buffer.changed_canaries().items():
                overruns.add(Overrun(buffer, side, True, reach))
        return status, overruns

    def _warn(self, overruns: Overruns) -> None:
        """Tell the session of these overruns now, in case the kernel then crashes or hangs."""
        self.notify(Notice.OVERRAN, str(overruns))

    def _measured(self, overrun: Overrun, setup: _Setup, deadline: float) -> Overrun:
        """The overrun with its extent, found by running again with the guard moved away.

        The kernel went at least `reach` bytes outside the data, and at most `most`. If the overrun
        does not happen again, `most` stays None.
        """
        if time.monotonic() > deadline:
            return overrun
        if overrun.wrote:
            return self._measured_write(overrun, setup)
        return self._measured_read(overrun, setup, deadline)

    def _repeated(self, overrun: Overrun, setup: _Setup, leeway: int) -> Overrun | None:
        """The same overrun with its guard moved `leeway` bytes away, if it still shows."""
        _, overruns = self._run(setup, overrun, leeway)
        return overruns.get((overrun.buffer, overrun.side))

    def _measured_write(self, overrun: Overrun, setup: _Setup) -> Overrun:
        """Measure a write by the canaries that it changes, with the greatest leeway."""
        for fill in FILLS:  # both, since the last byte written may be the same as one canary
            again = self._repeated(overrun, setup._replace(fill=fill), _FARTHEST)
            if again and again.wrote:
                reach = max(again.reach, overrun.reach)
                # It went through all the canaries and into the guard, so its end is unknown.
                if reach > overrun.buffer.clearance:
                    return overrun._replace(reach=reach, most=None)
                overrun = overrun._replace(reach=reach, most=reach)
        return overrun

    def _measured_read(self, overrun: Overrun, setup: _Setup, deadline: float) -> Overrun:
        """Measure a read, which leaves no trace, by finding the least leeway with no fault."""
        buffer = overrun.buffer
        # In steps: the most leeway that is known to touch the guard, and the least that misses it.
        touches = -1
        misses = None
        while misses is None or misses - touches > 1:
            # Double the leeway until the read misses, and then bisect.
            steps = 2 * touches + 2 if misses is None else (touches + misses) // 2
            leeway = steps * buffer.step
            if leeway > _FARTHEST or time.monotonic() > deadline:
                break
            if again := self._repeated(overrun, setup, leeway):
                touches = steps
                overrun = overrun._replace(reach=max(again.reach, overrun.reach))
            elif buffer.clearance < overrun.reach:  # no fault though in reach: intermittent
                return overrun._replace(most=None)
            else:
                misses = steps
                overrun = overrun._replace(most=buffer.clearance)
        if overrun.most is None:
            return overrun
        # Kernels read whole elements, so "1 to 4 bytes" of a float32 is 4.
        return overrun._replace(reach=min(rounded_up(overrun.reach, buffer.width), overrun.most))
