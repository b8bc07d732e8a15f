"""Stored examples as one self-contained pytest file, with each example embedded in base64.

A secret in a test's arguments is never written. The test reads it from an environment variable.
"""

import base64
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from opcert.reports.examples.file import Example
from opcert.reports.examples.text import headline
from opcert.reports.text.summary import clipped
from opcert.specs.masking import Secrets, masked

_START = '''"""Regression tests made by `opcert export`. Each fails while its fault stands."""

import base64
{import_os}
from opcert.conformance import replay_example
'''
_TEST = '''

{comment}
def test_{name}{suffix}():
    replay_example(
        base64.b64decode(EXAMPLE{suffix}),
{arguments}
        near=__file__,
    )


# The content of the example's .npz file.
EXAMPLE{suffix} = """
{content}"""
'''


class ExportedTest(NamedTuple):
    example: Example
    #: The bytes of the example's .npz file.
    content: bytes
    #: The keyword arguments of `replay_example`: strings, numbers, and lists and dicts of strings.
    arguments: Mapping[str, Any]


class _Variable(NamedTuple):
    """Stands for a secret. In the test's source it reads an environment variable."""

    name: str

    def __repr__(self) -> str:
        return f"os.environ[{self.name!r}]"


def identifier(text: str) -> str:
    """The text as part of a Python name: "MatMul value" becomes "matmul_value"."""
    return re.sub(r"[^a-z0-9]+", "_", text.lower()).strip("_")


def render(tests: Sequence[ExportedTest]) -> str:
    has_secrets = any(variables(test.arguments) for test in tests)
    start = _START.format(import_os="import os\n" if has_secrets else "")
    return start + "".join(_test(test, number) for number, test in enumerate(tests, 1))


def variables(arguments: Mapping[str, Any]) -> list[str]:
    """The environment variables from which a test with these arguments reads its secrets."""
    stand_ins = _with_variables(arguments)
    values = [*stand_ins.get("options", {}).values(), *stand_ins.values()]
    return [value.name for value in values if isinstance(value, _Variable)]


def _with_variables(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments, with a `_Variable` in place of each value that contains a secret."""
    result = dict(arguments)
    for name in ("backend", "device"):
        if name in result and masked(result[name]) != result[name]:
            result[name] = _Variable(f"OPCERT_{name.upper()}")
    if options := result.get("options"):
        shown = Secrets({}).mask_options(options)
        result["options"] = {
            key: value if value == shown[key] else _Variable(_option_variable(key))
            for key, value in options.items()
        }
    return result


def _option_variable(key: str) -> str:
    return f"OPCERT_OPTION_{identifier(key).upper()}"


def _test(test: ExportedTest, number: int) -> str:
    """The source of one test. `number` counts from 1, and keeps the names in the file distinct."""
    example = test.example
    arguments = _with_variables(test.arguments)
    return _TEST.format(
        # `headline` escapes control characters, so no text can break out of the comment.
        comment="\n".join(f"# {clipped(line, 200)}".rstrip() for line in headline(example)),
        name=identifier(f"{example.case.call.op} {example.failure.kind}"),
        suffix=f"_{number}" if number > 1 else "",
        arguments="\n".join(f"        {name}={value!r}," for name, value in arguments.items()),
        content=base64.encodebytes(test.content).decode(),
    )
