"""report.html.

page.py       rendering the page
overview.py   the data for its verdicts and matrices
table.py      the data for its table of results
error_map.py  the image that shows where wrong elements lie
templates/    its HTML, CSS and JavaScript
"""

from opcert.reports.formats.html.page import NAME, render

__all__ = ["NAME", "render"]
