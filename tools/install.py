"""Installs this checkout for the Makefile, into the environment of the Python that runs it.

    python tools/install.py [EXTRA...]

In an environment that `make` made, every package gets its version from constraints.txt. In a
user's own, only the missing packages do. In either, a PyTorch that is there already stays, and so
does its Triton.
"""

import subprocess
import sys
import tempfile
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def installed_version(name: str) -> str | None:
    try:
        return metadata.version(name)
    except metadata.PackageNotFoundError:
        return None


def pinned_versions() -> dict[str, str]:
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = (line.partition("#")[0].strip() for line in lines)
    return dict(pin.split("==") for pin in pins if pin)


def wanted_versions() -> dict[str, str]:
    pins, torch = pinned_versions(), installed_version("torch")
    # What follows a + names the build, as in 2.13.0+cpu.
    has_other_torch = torch is not None and torch.partition("+")[0] != pins["torch"]
    if has_other_torch or not Path(sys.prefix, ".made-by-make").exists():
        pins = {name: pin for name, pin in pins.items() if installed_version(name) is None}
    if torch is not None:
        pins["torch"] = torch  # so that pip refuses one that is too old, and does not replace it
    return pins


def main(extras: list[str]) -> int:
    # PyTorch's builds for ROCm and Intel GPUs bring Triton under another name. PyPI's would
    # overwrite its files.
    if find_spec("triton") and installed_version("triton") is None:
        extras = [extra for extra in extras if extra != "triton"]
    project = f"{ROOT}[{','.join(extras)}]" if extras else str(ROOT)
    if not find_spec("pip"):  # uv makes environments without it
        subprocess.run([sys.executable, "-m", "ensurepip"], check=True)
    with tempfile.NamedTemporaryFile("w", suffix=".txt") as constraints:
        for name, version in wanted_versions().items():
            print(f"{name}=={version}", file=constraints, flush=True)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile"]
        return subprocess.call([*pip, "--constraint", constraints.name, "--editable", project])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
