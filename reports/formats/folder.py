"""The output folder: every format of the report, side by side."""

from collections.abc import Callable
from pathlib import Path

from opcert.reports.files import write_atomically
from opcert.reports.formats import html, json_report, junit, markdown
from opcert.reports.records import Report

#: The formats that are made from `report.json`, with the one that CI acts on first.
RENDERERS: dict[str, Callable[[Report], str]] = {
    junit.NAME: junit.render,
    markdown.NAME: markdown.render,
    html.NAME: html.render,
}


def write_report(report: Report, folder: Path) -> None:
    write_atomically(folder / json_report.NAME, json_report.render(report))
    write_renderings(report, folder)


def write_renderings(report: Report, folder: Path) -> None:
    for name, render in RENDERERS.items():
        write_atomically(folder / name, render(report))
