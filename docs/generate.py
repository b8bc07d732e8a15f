"""Rewrites what is generated from the source: some tables, and the schema. Run by `make docs`."""

import inspect
import json
import re
import textwrap
from pathlib import Path

from pydantic import ConfigDict, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from opcert.conformance import check, check_kernel, replay_example
from opcert.conformance.settings.options import OPTIONS, flag_of
from opcert.reference.registry import is_builtin, operators
from opcert.reports.records import FORMAT_VERSION, Report
from opcert.specs import load_entries
from opcert.strategies import calls

DOCS = Path(__file__).parent
#: A generated part of a page lies between <!-- NAME --> and <!-- /NAME -->.
GENERATED_PART = re.compile(r"<!-- (\w+) -->\n.*?<!-- /\1 -->", re.DOTALL)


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


def signatures(*functions):
    """A block of code with each function's parameters and their defaults, but not their types."""
    lines = []
    for function in functions:
        parameters = inspect.signature(function).parameters.values()
        untyped = inspect.Signature([p.replace(annotation=p.empty) for p in parameters])
        indent = " " * (len(function.__name__) + 1)
        lines += textwrap.wrap(f"{function.__name__}{untyped}", 100, subsequent_indent=indent)
    return "\n".join(["```py", *lines, "```"])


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
    parts = {
        "options": options_table(),
        "operators": operators_table(),
        "check_kernel": signatures(check_kernel),
        "replay_example": signatures(replay_example),
        "strategy": signatures(load_entries, calls, check),
    }

    def filled(match):
        name = match[1]
        return f"<!-- {name} -->\n{parts[name]}\n<!-- /{name} -->"

    pages = {
        page: GENERATED_PART.sub(filled, page.read_text(encoding="utf-8"))
        for page in (DOCS / "reference").glob("*.md")
    }
    return pages | {DOCS.parent / "reports/report.schema.json": report_schema()}


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text, encoding="utf-8")
