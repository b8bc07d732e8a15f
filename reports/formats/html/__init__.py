"""report.html. page.py renders templates/, which has the HTML, CSS and JavaScript.

The data comes from overview.py (verdicts and matrices), marks.py (their signs), limits.py (what
was not tested), cards.py (failures), table.py (results) and error_map.py.
"""

from opcert.reports.formats.html.page import NAME, render

__all__ = ["NAME", "render"]
