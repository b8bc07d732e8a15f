"""Stored examples as a pytest file that holds the examples themselves."""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from opcert.reports.examples.file import Example
from opcert.reports.examples.text import headline
from opcert.reports.text.summary import clipped

_START = '''"""Regression tests made by `opcert export`. Each fails while its fault stands."""

import base64

from opcert.conformance import replay_example
'''
_TEST = '''

{comment}
def test_{name}{number}():
    replay_example(
        base64.b64decode(EXAMPLE{number}),
{arguments}
        near=__file__,
    )


# The content of the example's .npz file.
EXAMPLE{number} = """
{content}"""
'''


class Exported(NamedTuple):
    example: Example
    content: bytes
    #: For `replay_example`: text, numbers, and lists and tables of text.
    arguments: Mapping[str, object]


def identifier(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def render(tests: Sequence[Exported]) -> str:
    return _START + "".join(_test(*test, f"_{k}" * (k > 1)) for k, test in enumerate(tests, 1))


def _test(example: Example, content: bytes, arguments: Mapping[str, object], number: str) -> str:
    return _TEST.format(
        # Every line is printable, so none can end its comment.
        comment="\n".join(f"# {clipped(line, 200)}".rstrip() for line in headline(example)),
        name=identifier(f"{example.case.call.op} {example.failure.kind}"),
        number=number,
        arguments="\n".join(f"        {name}={value!r}," for name, value in arguments.items()),
        content=base64.encodebytes(content).decode(),
    )
