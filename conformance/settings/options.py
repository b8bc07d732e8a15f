"""The options of a run. `opcert run --level`, `pytest --opcert-level` and `level =` are one."""

from enum import Enum, auto
from typing import NamedTuple


class Takes(Enum):
    NOTHING = auto()
    ONE = auto()
    MANY = auto()


class Option(NamedTuple):
    takes: Takes
    metavar: str | None
    help: str


def _flag(help: str) -> Option:
    return Option(Takes.NOTHING, None, help)


def _one(metavar: str, help: str) -> Option:
    return Option(Takes.ONE, metavar, help)


def _many(metavar: str, help: str) -> Option:
    return Option(Takes.MANY, metavar, f"{help} May be repeated.")


OPTIONS = {
    "backend": _many(
        "B",
        "A built-in or entry-point name, package.module:Class, file.py:Class or a shared library.",
    ),
    "specs": _many("PATH", "A spec file, or a folder of them. Default: the five bundled specs."),
    "catalogue": _flag("Test the default entries of every built-in operator."),
    "operators": _many("FILE", "A Python file that declares operators of your own."),
    "op": _many("NAME", "Only this operator."),
    "dtype": _many("NAME", "Only the tests whose main input has this dtype."),
    "chip": _many("NAME", "Only the specs in this chip's folder."),
    "level": _one("LEVEL", "smoke, standard (the default) or thorough."),
    "profile": _one("P", "standard (the default), relaxed, torch, cann or cann-mere."),
    "seed": _one("N", "Picks the cases. Default: 0."),
    "max_elements": _one("N", "Make the largest tensors just larger than this, such as 2^31."),
    "waivers": _many("FILE", "A TOML file of waivers."),
    "no_waivers": _flag("Apply no waiver, built-in or yours."),
    "require_all": _flag("Exit 1 for partial, unsupported and no_reference too, unless waived."),
    "against": _one("B", "Also run each case on this backend, and compare the two."),
    "examples": _many("DIR", "Stored examples to run first, beside those in the output folder."),
    "out": _one("DIR", "Where reports and examples go. Default: opcert-results."),
    "shard": _one("I/N", "Run the I-th of N parts, counting from 1."),
    "device": _many("NAME", "Passed to the backend. Workers are spread over the devices."),
    "workers_per_device": _one("N", "The most workers on one device. Default: 1 off the CPU."),
    "option": _many("KEY=VALUE", "Passed to the backend."),
    "timeout": _one("SECONDS", "A longer call is a hang. Default: 60."),
    "compile_timeout": _one("SECONDS", "To start or compile. Default: 10 timeouts, at least 60."),
    "in_process": _flag("Run the backend in opcert's own process, for a debugger."),
    "config": _one("FILE", "Read settings from this TOML file, not from pyproject.toml."),
}


def flag_of(name: str, prefix: str = "") -> str:
    return f"--{prefix}{name.replace('_', '-')}"
