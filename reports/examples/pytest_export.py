"""A stored example as a pytest file that holds the example itself."""

import base64
import re
from collections.abc import Mapping

from opcert.reports.examples.file import Example
from opcert.reports.examples.text import headline
from opcert.reports.text.summary import clipped

_FILE = '''"""A regression test made by `opcert export`. It fails while this fault stands."""

{comment}

import base64

from opcert.conformance import replay_example


def test_{name}():
    replay_example(
        base64.b64decode(EXAMPLE),
{arguments}
        near=__file__,
    )


# The content of the example's .npz file.
EXAMPLE = """
{content}"""
'''


def identifier(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def render(example: Example, content: bytes, arguments: Mapping[str, object]) -> str:
    """`arguments` are for `replay_example`: text, numbers, and lists and tables of text."""
    return _FILE.format(
        # Every line is printable, so none can end its comment.
        comment="\n".join(f"# {clipped(line, 200)}".rstrip() for line in headline(example)),
        name=identifier(f"{example.case.call.op} {example.failure.kind}"),
        arguments="\n".join(f"        {name}={value!r}," for name, value in arguments.items()),
        content=base64.encodebytes(content).decode(),
    )
