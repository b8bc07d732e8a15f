"""Rewrites what is generated from the source: some tables, and the schema. Run by `make docs`."""

import json
import re
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from opcert.conformance.settings.options import OPTIONS, flag_of
from opcert.reference.registry import is_builtin, operators
from opcert.reports.records import FORMAT_VERSION, Report

DOCS = Path(__file__).parent


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def options_table():
    rows = [(f"`{flag_of(n)} {o.metavar or ''}".strip() + "`", o.help) for n, o in OPTIONS.items()]
    return table(["Option", "Meaning"], rows)


def with_default(name, default):
    return name if callable(default) else f"{name}={default}"  # some depend on the entry's dtypes


def operators_table():
    rows = []
    for op, operator in sorted(operators().items()):
        if is_builtin(operator):
            attrs = [
                with_default(name, attr.default) for name, attr in operator.domain.attrs.items()
            ]
            arguments = "; ".join(
                filter(None, map(", ".join, (operator.meaning.input_names, attrs)))
            )
            kinds = (
                "any"
                if len(operator.domain.kinds) == 4
                else ", ".join(sorted(operator.domain.kinds))
            )
            meaning = operator.meaning.function.__doc__.replace("*", "\\*")
            rows.append((f"**{op}**({arguments})", kinds, meaning))
    return table(["Operator", "Dtypes", "Meaning, accepted error, and what is open"], rows)


class WithoutFieldTitles(GenerateJsonSchema):
    """pydantic makes these titles up, and they vary between its releases."""

    def field_title_should_be_set(self, schema):
        return False


def report_schema():
    """The JSON Schema of report.json, from the records and the docstrings of their fields."""
    # The records take the configuration of the type that holds them.
    holder = TypeAdapter(list[Report], config=ConfigDict(use_attribute_docstrings=True))
    records = holder.json_schema(schema_generator=WithoutFieldTitles)["$defs"]
    schema = records.pop("Report") | {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": records,
        "title": "opcert report",
        "description": "Keys may be added within a format version. Ignore unknown ones.",
    }
    schema["properties"]["format_version"]["const"] = FORMAT_VERSION
    return json.dumps(schema, indent=1, sort_keys=True) + "\n"


def files():
    """The content that each generated file should have."""
    tables = {"configuration.md": options_table(), "operators.md": operators_table()}
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)
    pages = {
        DOCS / name: marked.sub(
            lambda match, text=text: f"{match[1]}{text}\n{match[3]}",
            (DOCS / name).read_text(encoding="utf-8"),
        )
        for name, text in tables.items()
    }
    return pages | {DOCS.parent / "reports/report.schema.json": report_schema()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
