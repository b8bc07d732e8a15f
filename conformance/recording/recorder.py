"""Keeping the report of a run in its output folder, from the start of the run to its end."""

from opcert.conformance.engine.events import Event, Reported
from opcert.conformance.planning.plan import Plan
from opcert.conformance.recording.builder import Conclusion, ReportBuilder
from opcert.conformance.recording.checkpoints import Checkpoints
from opcert.reports.formats.folder import write_report


def write_unfinished(plan: Plan) -> None:
    """So that a job that is killed early still leaves a report, and one that certifies nothing."""
    write_report(ReportBuilder(plan).report(ended=False), plan.settings.out)


class ReportKeeper:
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
        self._checkpoints.stop()

    def finish(self) -> Conclusion:
        """Writes the final report."""
        self.close()
        report = self._builder.write(ended=True)
        return Conclusion(report, self._builder.write_error)
