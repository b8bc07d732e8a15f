"""Rewrites the tables in these docs that are generated from the source. Run by `make docs`."""

import inspect
import re
from pathlib import Path

from opcert.conformance.settings.options import OPTIONS, flag_of
from opcert.reference.registry import is_builtin, operators

DOCS = Path(__file__).parent


def table(headings, rows):
    def line(cells):
        return "| " + " | ".join(" ".join(c.split()).replace("|", "\\|") for c in cells) + " |"

    return "\n".join([line(headings), "|---" * len(headings) + "|", *map(line, rows)])


def options_table():
    rows = [(f"`{flag_of(n)} {o.metavar or ''}".strip() + "`", o.help) for n, o in OPTIONS.items()]
    return table(["Option", "Meaning"], rows)


def operators_table():
    rows = []
    for name, operator in sorted(operators().items()):
        if is_builtin(operator):
            inputs = list(inspect.signature(operator.function).parameters)[: operator.inputs]
            arguments = "; ".join(filter(None, map(", ".join, (inputs, operator.attrs))))
            kinds = "any" if len(operator.kinds) == 4 else ", ".join(sorted(operator.kinds))
            meaning = operator.function.__doc__.replace("*", "\\*")
            rows.append((f"**{name}**({arguments})", kinds, meaning))
    return table(["Operator", "Dtypes", "Meaning, accepted error, and what is open"], rows)


def pages():
    """Each page that has a generated table, as it should be."""
    tables = {"configuration.md": options_table(), "operators.md": operators_table()}
    marked = re.compile(r"(<!-- (\w+) -->\n).*?(<!-- /\2 -->)", re.DOTALL)
    return {
        DOCS / name: marked.sub(
            lambda match, text=text: f"{match[1]}{text}\n{match[3]}",
            (DOCS / name).read_text(encoding="utf-8"),
        )
        for name, text in tables.items()
    }


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, encoding="utf-8")
