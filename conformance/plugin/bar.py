"""The progress bar on a terminal. Only this needs Rich, so a run in CI does not import it."""

from collections.abc import Callable
from typing import TextIO

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

#: The share that is done, whether a test has failed, the counts, and a line for each running test.
State = tuple[float, bool, str, list[str]]


class Bar(Live):
    def __init__(self, file: TextIO, state: Callable[[], State]) -> None:
        super().__init__(
            console=Console(file=file, force_terminal=True),
            get_renderable=lambda: _display(*state()),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )

    def say(self, line: str, style: str) -> None:
        self.console.print(Text(line, style), soft_wrap=True)


def _display(share: float, failed: bool, counts: str, running: list[str]) -> Group:
    colour = "red" if failed else "green"
    bar = ProgressBar(1, share, 24, complete_style=colour, finished_style=colour)
    top = Table.grid(padding=(0, 1))
    top.add_row(bar, Text(counts))
    return Group(top, *(Text(f"  {line}", "dim", no_wrap=True) for line in running))
