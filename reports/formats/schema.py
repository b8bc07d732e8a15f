"""The JSON Schema of `report.json`, made from the records and their comments.

After changing a record: python -m opcert.reports.formats.schema > reports/report.schema.json
"""

import inspect
import json
import re
from pathlib import Path
from typing import Any

from opcert.reports import records
from opcert.reports.formats.json_report import adapter

SHIPPED = Path(__file__).parents[1] / "report.schema.json"


def render() -> str:
    schema = adapter().json_schema()
    for name, record in {**schema["$defs"], "Report": schema}.items():
        _describe(record, getattr(records, name))
    schema["properties"]["format_version"]["const"] = records.FORMAT_VERSION
    schema["title"] = "opcert report"
    schema["description"] = "Keys may be added within a format version. Ignore unknown ones."
    document = {"$schema": "https://json-schema.org/draft/2020-12/schema", **schema}
    return json.dumps(document, indent=1, sort_keys=True) + "\n"


def _describe(schema: dict[str, Any], record: type) -> None:
    """Put each field's `#:` comment in place of what pydantic makes up, which varies by release."""
    comments = re.findall(r"((?: +#:.*\n)+) +(\w+):", inspect.getsource(record))
    for comment, name in comments:
        schema["properties"][name]["description"] = " ".join(comment.replace("#:", "").split())
    for field in schema.get("properties", {}).values():
        field.pop("title", None)


if __name__ == "__main__":
    print(render(), end="")
