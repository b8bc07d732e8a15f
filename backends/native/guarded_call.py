"""Running one case on a native library twice: with a guard page after each tensor, then before."""

import time
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from opcert.backends.native import abi
from opcert.backends.native.buffers import FILLS, Buffer, Fill, Side
from opcert.backends.native.library import Library, ReturnStatus
from opcert.backends.native.trap import Overrun, Overruns, Trap
from opcert.backends.outcome import Notice, Notify, Outcome, OutcomeKind, Unwritten
from opcert.specs.dtypes import Array

#: An overrun is measured by running again, as far as this many bytes and for about this long.
_FARTHEST = 1 << 18
_MEASURING_SECONDS = 5.0
#: After a run this long, the time limit is started afresh: it is for one run, not for all.
_SLOW_SECONDS = 0.005


class _Placement(NamedTuple):
    side: Side
    fill: Fill
    function: str = "opcert_run"


class _Ended(Exception):
    def __init__(self, kind: OutcomeKind, message: str) -> None:
        self.outcome = Outcome(kind, message=message)


class GuardedCall:
    def __init__(
        self,
        library: Library,
        trap: Trap,
        call: abi.Call,
        buffers: Sequence[Buffer],
        notify: Notify,
    ) -> None:
        self.library, self.trap, self.call, self.notify = library, trap, call, notify
        self.buffers = buffers
        written = {b.operand.output: b for b in buffers if b.operand.output is not None}
        self.outputs = [written[k] for k in sorted(written)]
        #: The distinct sets of outputs. A kernel may take another path at another address.
        self._results: list[tuple[Array, ...]] = []
        self._changed: str | None = None

    def outcome(self) -> Outcome:
        unwritten = None
        try:
            if self.library.has("opcert_prepare"):
                self.notify(Notice.COMPILING, True)
                self._checked(_Placement(Side.END, FILLS[0], "opcert_prepare"))
                self.notify(Notice.COMPILING, False)
            for side, fills in ((Side.END, FILLS), (Side.START, FILLS[::-1])):
                left = self._against(side, *fills)
                if left and not unwritten:
                    unwritten, shown = left, self._contents()
        except _Ended as ended:
            return ended.outcome
        if unwritten:
            return Outcome(OutcomeKind.RETURNED, shown, changed=self._changed, unwritten=unwritten)
        first, *others = self._results
        return Outcome(
            OutcomeKind.RETURNED, first, changed=self._changed, alternatives=tuple(others)
        )

    def _against(self, side: Side, fill: Fill, other: Fill) -> Unwritten | None:
        """An element that holds the poison may just be right. It counts as unwritten only if a
        second run, with another poison at the same address, leaves that one too."""
        suspects = self._poisoned_after(_Placement(side, fill))
        if not any(marks.any() for marks in suspects):
            return None
        again = self._poisoned_after(_Placement(side, other))
        for k, buffer in enumerate(self.outputs):
            if (left := suspects[k] & again[k]).any():
                return Unwritten.marked(k, left, buffer.operand.label)
        return None

    def _poisoned_after(self, placement: _Placement) -> list[Array]:
        self._checked(placement)
        if not any(all(map(Buffer.holds, self.outputs, known)) for known in self._results):
            self._results.append(self._contents())
        return [buffer.poisoned(placement.fill) for buffer in self.outputs]

    def _contents(self) -> tuple[Array, ...]:
        return tuple(buffer.contents() for buffer in self.outputs)

    def _checked(self, placement: _Placement) -> None:
        status, overruns = self._run(placement)
        if overruns:
            self._warn(overruns)
            deadline = time.monotonic() + _MEASURING_SECONDS
            for key, overrun in overruns.items():
                overruns[key] = self._measured(overrun, placement, deadline)
            raise _Ended(OutcomeKind.OUT_OF_BOUNDS, str(overruns))
        if status.code == abi.UNSUPPORTED:
            raise _Ended(OutcomeKind.DECLINED, status.message or "no reason given")
        if status.code != abi.OK:
            raise _Ended(OutcomeKind.EXCEPTION, status.failure(placement.function))
        for buffer in self.buffers:
            if not self._changed and (element := buffer.first_change()) is not None:
                place = f"first at element {element} of its buffer"
                self._changed = f"{buffer.operand.label} was changed, {place}"

    def _run(
        self, placement: _Placement, moved: Overrun | None = None, leeway: int = 0
    ) -> tuple[ReturnStatus, Overruns]:
        """With `moved`, that overrun's buffer lies `leeway` bytes from the guard that it ran at."""
        for buffer in self.buffers:
            if moved and buffer is moved.buffer:
                buffer.place(moved.side, placement.fill, leeway)
            else:
                buffer.place(placement.side, placement.fill)
        began = time.monotonic()
        run = partial(self.library.status, placement.function, self.call)
        # A run that only measures a known overrun has no news, and there may be dozens of them.
        status, overruns = self.trap.watch(run, self.buffers, None if moved else self._warn)
        if time.monotonic() - began > _SLOW_SECONDS:
            self.notify(Notice.COMPILING, placement.function == "opcert_prepare")
        for buffer in self.buffers:
            for side, reach in buffer.changed_canaries().items():
                overruns.add(Overrun(buffer, side, True, reach))
        return status, overruns

    def _warn(self, overruns: Overruns) -> None:
        self.notify(Notice.OVERRAN, str(overruns))

    def _measured(self, overrun: Overrun, placement: _Placement, deadline: float) -> Overrun:
        """Find how far it goes by moving the guard away. If it does not recur, a minimum stays."""
        buffer, key = overrun.buffer, (overrun.buffer, overrun.side)
        if time.monotonic() > deadline:
            return overrun
        if overrun.wrote:
            # Twice, as the last byte that it writes may be the same as one canary.
            for fill in FILLS:
                again = self._run(placement._replace(fill=fill), overrun, _FARTHEST)[1].get(key)
                if again and again.wrote:
                    reach = max(again.reach, overrun.reach)
                    overrun = overrun._replace(reach=reach, most=reach)
                    if reach > buffer.clearance:
                        return overrun._replace(most=None)
            return overrun
        # A read leaves no mark, so search for the nearest guard that it does not touch.
        touches, clears = -1, None  # in grains
        while clears is None or clears - touches > 1:
            grains = 2 * touches + 2 if clears is None else (touches + clears) // 2
            if grains * buffer.grain > _FARTHEST or time.monotonic() > deadline:
                break
            if again := self._run(placement, overrun, grains * buffer.grain)[1].get(key):
                touches, overrun = grains, overrun._replace(reach=max(again.reach, overrun.reach))
            elif buffer.clearance < overrun.reach:
                return overrun._replace(most=None)
            else:
                clears, overrun = grains, overrun._replace(most=buffer.clearance)
        if overrun.most is None:
            return overrun
        # Kernels read whole elements, so "1 to 4 bytes" of a float32 is 4.
        whole = -(-overrun.reach // buffer.width) * buffer.width
        return overrun._replace(reach=min(whole, overrun.most))
