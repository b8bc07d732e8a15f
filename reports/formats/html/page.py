"""`report.html`: one file that needs no network, and no script but for its table of results."""

import base64
import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from functools import cache
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any

from opcert.reports.files import shell_command
from opcert.reports.formats.html.error_map import map_image
from opcert.reports.formats.html.overview import MARKS, overview
from opcert.reports.formats.html.table import table_data
from opcert.reports.records import Failure, Report, Result
from opcert.reports.text import failure as failure_text
from opcert.reports.text import summary
from opcert.specs.errors import printable

if TYPE_CHECKING:
    from jinja2 import Environment

NAME = "report.html"

_TEMPLATES = Path(__file__).with_name("templates")
#: This many failures are in the page as HTML. The rest are compressed, in batches.
_UNCOMPRESSED = 40
_BATCH = 100
#: 10,000 results take up to 5 MB without their failures, and the page is to stay under 10.
_MOST_DEFLATED = 4_000_000


def render(report: Report) -> str:
    environment, script = _environment(), _asset("charts.js") + _asset("results.js")
    card = vars(environment.get_template("failure.html").module)["card"]
    failures = [(result, failure) for result in report.results for failure in result.failures]
    cards = [card(*pair, report.run.out) for pair in failures[:_UNCOMPRESSED]]
    parcels = _parcels(failures[_UNCOMPRESSED:], lambda *pair: card(*pair, report.run.out))
    data = table_data(report) | {"parcels": parcels, "parcelSize": _BATCH}
    return environment.get_template("report.html").render(
        report=report,
        overview=overview(report),
        cards=cards,
        failure_count=len(failures),
        style=_asset("report.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no text can end the script element or open a comment there.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _parcels(
    failures: Sequence[tuple[Result, Failure]], card: Callable[[Result, Failure], str]
) -> list[str]:
    parcels: list[str] = []
    for start in range(0, len(failures), _BATCH):
        cards = json.dumps([card(*pair) for pair in failures[start : start + _BATCH]])
        parcels.append(base64.b64encode(zlib.compress(cards.encode())).decode())
        if sum(map(len, parcels)) > _MOST_DEFLATED:
            return parcels[:-1]
    return parcels


@cache
def _asset(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


@cache
def _environment() -> "Environment":
    # Imported here, since workers and replays import this module and render nothing.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    def as_text(value: Any) -> Any:
        return printable(value, keep="\n\t") if type(value) is str else value

    environment = Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
        optimized=False,  # a third of the time to compile, for templates that run once or twice
    )
    # Unlike Jinja's own `join` and `replace`, these give plain text, which `as_text` then sees.
    environment.filters.update(
        commas=", ".join,
        words=lambda name: name.replace("_", " "),
        number="{:,}".format,
        clipped=summary.clipped,
        command=shell_command,
        map_image=map_image,
        product=prod,
        short_dtype=summary.short_dtype,
    )
    environment.globals.update(summary=summary, text=failure_text, marks=MARKS)
    return environment
