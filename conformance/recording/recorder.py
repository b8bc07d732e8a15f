"""Keeping the report of a run in its output folder, from the start of the run to its end."""

from opcert.conformance.engine.events import Event, Reported
from opcert.conformance.planning.plan import Plan
from opcert.conformance.recording.builder import Conclusion, ReportBuilder
from opcert.conformance.recording.checkpoints import Checkpoints
from opcert.reports.formats.folder import write_report


def write_unfinished(plan: Plan) -> None:
    """Writes a report with no results, which certifies nothing, in case the run is killed early."""
    write_report(ReportBuilder(plan).report(ended=False), plan.settings.out)


class ReportKeeper:
    """Builds the report from events, and rewrites it on disk in the background as results come.

    Call `start`, then `handle` for each event, and then `finish`.
    """

    def __init__(self, plan: Plan) -> None:
        self._builder = ReportBuilder(plan)
        self._checkpoints = Checkpoints(lambda: self._builder.write(ended=False))

    def start(self) -> None:
        self._checkpoints.start()

    def handle(self, event: Event) -> None:
        self._builder.handle(event)
        if isinstance(event, Reported):
            self._checkpoints.changed()

    def close(self) -> None:
        """Stops the background writing, without a final report."""
        self._checkpoints.stop()

    def finish(self) -> Conclusion:
        """Writes the final report."""
        self.close()
        report = self._builder.write(ended=True)
        return Conclusion(report, self._builder.write_error)
