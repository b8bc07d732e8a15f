"""Running a plan for a command: in this process, or in a pool of workers."""

from collections.abc import Callable
from contextlib import closing

from opcert.conformance.engine.events import Event, Lost
from opcert.conformance.planning.plan import Plan
from opcert.conformance.recording.builder import Conclusion
from opcert.conformance.recording.recorder import ReportKeeper


def execute(
    plan: Plan, workers: str = "1", show: Callable[[Event], None] | None = None
) -> Conclusion:
    """Runs a plan, writes its report, and gives that with the exit status.

    `workers` is as for pytest's -n. `show` is called with each event, to display progress. After
    Ctrl-C, the report has the results so far.
    """
    with closing(ReportKeeper(plan)) as recorder:

        def handle(event: Event) -> None:
            recorder.handle(event)
            if show:
                show(event)

        try:
            recorder.start()
            if workers in ("0", "1") and not plan.keyword:
                from opcert.conformance.engine.worker import run_here

                plan.note_unused_devices(workers=1)
                with closing(run_here(plan, show)) as events:
                    for event in events:
                        handle(event)
            else:  # several workers, or -k, which only pytest understands
                from opcert.conformance.plugin.pool import run_in_pool

                run_in_pool(plan, workers, handle)
        except KeyboardInterrupt:  # even after the last result, a backend may have yet to close
            recorder.handle(Lost("the run", "it was interrupted"))
        return recorder.finish()
