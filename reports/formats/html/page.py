"""Rendering `report.html`: one file that needs no network. Only its table needs JavaScript.

A *card* is the box that shows one failure. cards.py says which cards are compressed.
"""

import base64
import hashlib
import json
from functools import cache
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from opcert.reports.files import shell_command
from opcert.reports.formats.html.cards import BATCH_SIZE, Card, cards_of, compressed_batches
from opcert.reports.formats.html.error_map import map_image
from opcert.reports.formats.html.limits import limits_of_run
from opcert.reports.formats.html.marks import MARKS
from opcert.reports.formats.html.overview import LEVELS, PROFILES, overview
from opcert.reports.formats.html.table import table_data
from opcert.reports.records import Report
from opcert.reports.text import changes, measurements, summary
from opcert.reports.text import failure as failure_text
from opcert.reports.text.causes import causes
from opcert.specs.errors import printable

if TYPE_CHECKING:
    from jinja2 import Environment

NAME = "report.html"

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = "charts.js", "details.js", "results.js"


def render(report: Report) -> str:
    environment = _environment()
    script = "".join(map(_asset, _SCRIPTS))
    shown, compressed = cards_of(report)
    data = table_data(report, [card.anchor for card in (*shown, *compressed)])
    data["batches"] = compressed_batches(compressed, _render_card)
    data["batchSize"] = BATCH_SIZE
    return environment.get_template("report.html").render(
        report=report,
        overview=overview(report),
        cards=list(map(_render_card, shown)),
        causes=causes(report),
        limits=limits_of_run(report),
        style=_asset("report.css"),
        script=script,
        # The page's Content-Security-Policy allows only the script that has this hash.
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        # With no "<" in it, no text can end the script element or open a comment there.
        data=json.dumps(data, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"),
    )


def _render_card(card: Card) -> str:
    """The HTML of one card. Its template is loaded here, so a clean report never compiles it."""
    macros = vars(_environment().get_template("failure.html").module)
    return cast(str, macros["card"](card))


@cache
def _asset(name: str) -> str:
    return (_TEMPLATES / name).read_text(encoding="utf-8")


@cache
def _environment() -> "Environment":
    # Imported here, since workers and replays import this module and render nothing.
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    def as_text(value: Any) -> Any:
        """Escape the control characters in each plain string that a template prints."""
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
    environment.globals.update(
        summary=summary,
        measurements=measurements,
        text=failure_text,
        changes=changes,
        marks=MARKS,
        profiles=PROFILES,
        levels=LEVELS,
    )
    return environment
