"""Each runner as one file, made from the sources that opcert has installed."""

import re
from importlib.resources import files
from pathlib import Path
from pprint import pformat

NAMES = {"python": "opcert_runner.py", "c": "opcert_runner.c"}

_HERE = Path(__file__).parent
#: In the launcher, the line that the modules take the place of.
_NO_SOURCES = "SOURCES: dict[str, str] = {}\n"


def text_of(language: str) -> str:
    if language == "c":
        return _with_includes(_HERE / "c/main.c", set())
    launcher = (_HERE / "launcher.py").read_text("utf-8")
    return launcher.replace(_NO_SOURCES, f"SOURCES = {pformat(python_sources(), width=140)}\n")


def python_sources() -> dict[str, str]:
    """By path, all that a backend may import. The built-in ones come too, as it may extend them."""
    sources = {}
    for package in ("backends", "specs"):
        folder = Path(str(files(f"opcert.{package}")))
        for path in folder.rglob("*.py"):
            if (inner := path.relative_to(folder)).parts[0] != "process":
                sources[f"opcert/{package}/{inner}"] = path.read_text("utf-8")
    return sources


def _with_includes(path: Path, seen: set[Path]) -> str:
    """A C file with each file that it includes in quotes, the first time that it does."""
    if (path := path.resolve()) in seen:
        return ""
    seen.add(path)
    return re.sub(
        r'^#include "(.+)"\n',
        lambda line: _with_includes(path.parent / line[1], seen),
        path.read_text("utf-8"),
        flags=re.MULTILINE,
    )
