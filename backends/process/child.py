"""A backend in a child process, where a crash, a hang or a wild write cannot harm the run.

supervised.py has the logic that is shared with command.py, and explains each overridden method.
"""

import signal
from collections.abc import Callable, Sequence

from opcert.backends.outcome import Outcome, OutcomeKind
from opcert.backends.process.handle import cause_of
from opcert.backends.process.link import PipeLink
from opcert.backends.process.supervised import SECONDS_TO_EXIT, SupervisedSession
from opcert.backends.process.supervisor import SHOW_STACK
from opcert.backends.protocol.calls import Data
from opcert.backends.protocol.shared_memory import InputMemory, OutputFile, SharedMemory
from opcert.backends.protocol.short_forms import packed_cases
from opcert.backends.session.base import BackendSpec, Request
from opcert.specs.call import Case

#: Code that runs only while a kernel is being built. A kernel may compile in any call, such as
#: the first with a new shape, and nothing announces that. So opcert looks at the child's stack.
_COMPILERS = (
    "/torch/utils/cpp_extension.py",
    "/torch/_dynamo/convert_frame.py",
    "/torch/_inductor/compile_fx.py",
    "/torch/_inductor/async_compile.py",
    "/torch/_inductor/codecache.py",
    "/triton/compiler/",
    "/backends/triton/compiling.py",
    "/conformance/pairs/kernel/reach.py",  # it compiles for large sizes
    "/triton/runtime/build.py",
    "/numba/core/compiler",
    "/cupy/cuda/compiler.py",
    "/jax/_src/compiler.py",
)
#: How long an interrupted compiler gets to remove its lock files.
_SECONDS_TO_UNLOCK = 2


class ChildSession(SupervisedSession):
    """A session whose backend runs in opcert's own child. Tensors cross in shared memory."""

    def __init__(self, spec: BackendSpec, template_address: str | None = None) -> None:
        super().__init__(spec, template_address)
        self._shared = SharedMemory(InputMemory(), OutputFile())

    def _connect(self) -> PipeLink:
        return PipeLink(self._child, self.spec, self._shared)

    def _batch_data(self, cases: Sequence[Case]) -> Data:
        return packed_cases(cases)

    def _run_beside(
        self, work: Callable[[], None] | None, cases: Sequence[Case], timeout: float
    ) -> list[Outcome]:
        """The child needs nothing more once it has the request, and reports each call's seconds.

        The time limit starts after the work, so a call may get a fraction of a second more.
        """
        self._send(Request.RUN, self._batch_data(cases))
        if work:
            work()
        return self._outcomes_of(cases, timeout)

    def _after_bad_reply(self, complaint: str) -> str:
        """Kill the child, and return the message of a crash.

        A local pipe does not garble replies, so the kernel must have killed or corrupted its
        process.
        """
        has_ended = self._child.ends_within(1)
        code = self._kill()
        return cause_of(code) if has_ended else f"the process was stopped: {complaint}"

    def _is_compiling(self) -> bool:
        stack = self._child.printed_on(SHOW_STACK)
        return any(path in stack for path in _COMPILERS)

    def _interrupt_compiler(self) -> None:
        self._child.send_signal(signal.SIGINT)
        self._child.ends_within(_SECONDS_TO_UNLOCK)

    def _fault_at_exit(self) -> Outcome | None:
        # A thread that merely outlives the backend is no fault.
        if self._child.ends_within(SECONDS_TO_EXIT) and (code := self._kill()):
            return Outcome(OutcomeKind.CRASH, message=cause_of(code), log=self._child.tail())
        return None

    def _release(self) -> None:
        super()._release()
        for memory in self._shared:
            memory.close()
