"""Each runner as one file, made from the sources that opcert has installed.

A *runner* is a program that serves a backend from another Python or machine. `opcert runner` writes
one of these files for the user to copy there.
"""

import re
from importlib.resources import files
from pathlib import Path
from pprint import pformat

NAMES = {"python": "opcert_runner.py", "c": "opcert_runner.c"}

_HERE = Path(__file__).parent
#: In the launcher, the line that the modules take the place of.
_NO_SOURCES = "SOURCES: dict[str, str] = {}\n"


def text_of(language: str) -> str:
    """The whole source of the runner in this language, which is a key of `NAMES`."""
    if language == "c":
        return _with_includes(_HERE / "c/main.c", set())
    launcher = (_HERE / "launcher.py").read_text("utf-8")
    return launcher.replace(_NO_SOURCES, f"SOURCES = {pformat(python_sources(), width=140)}\n")


def python_sources() -> dict[str, str]:
    """The source of each module that the Python runner carries, by path.

    The built-in backends are among them, since a user's backend may extend one.
    """
    sources = {}
    for package in ("backends", "specs"):
        folder = Path(str(files(f"opcert.{package}")))
        for path in folder.rglob("*.py"):
            inner = path.relative_to(folder)
            if inner.parts[0] != "process":  # which is only for opcert's own side
                sources[f"opcert/{package}/{inner}"] = path.read_text("utf-8")
    return sources


def _with_includes(path: Path, seen: set[Path]) -> str:
    """The text of a C file, with each `#include "file"` pasted in. No file is pasted twice."""
    path = path.resolve()
    if path in seen:
        return ""
    seen.add(path)
    return re.sub(
        r'^#include "(.+)"\n',
        lambda line: _with_includes(path.parent / line[1], seen),
        path.read_text("utf-8"),
        flags=re.MULTILINE,
    )
