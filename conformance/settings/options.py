"""The settings of a run. Each is at once `--NAME`, pytest's `--opcert-NAME`, and a TOML key.

pytest reads this table in every project that has opcert installed, so the types of the values are
imported only when loading.py checks them.
"""

# ruff: noqa: RUF009 (_one, _flag and _many give dataclass fields, not default values)

from __future__ import annotations

import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from opcert.conformance.settings.overrides import Override
    from opcert.conformance.settings.values import (
        Allowances,
        DTypeName,
        ElementCount,
        JoinedText,
        KeyValues,
        LevelName,
        Many,
        Positive,
        ProfileName,
        Seconds,
        SeverityName,
        Shard,
        UserPath,
    )

_GPU_FILES = Path("/dev/nvidiactl"), Path("/dev/kfd")


class Option(NamedTuple):
    """How one setting appears on the command line."""

    default: Any
    #: The name of its value in the help. None for a flag, which takes no value.
    metavar: str | None
    help: str
    #: Whether it may be given several times, to make a list.
    repeats: bool = False


def _one(metavar: str | None, help: str, default: Any = None) -> Any:
    """A field of `Settings` for an option that takes one value."""
    return field(metadata={"option": Option(default, metavar, help)})


def _flag(help: str) -> Any:
    """A field for an option that takes no value, and is False unless it is given."""
    return _one(None, help, False)


def _many(metavar: str, help: str, default: Any = ()) -> Any:
    """A field for an option that may be repeated."""
    return field(metadata={"option": Option(default, metavar, f"{help} May be repeated.", True)})


@dataclass(frozen=True)
class Settings:
    """Make one with `load_settings` or `checked_settings`, which fill in the defaults."""

    backend: Many[str] = _many(
        "B",
        "The backend to test: file.py:Class, package.module:Class, a shared library, the name of "
        "a built-in backend or an entry point, or exec: and a command that starts a runner.",
    )
    specs: Many[UserPath] = _many(
        "PATH", "A spec file, or a folder of them. Default: the five bundled specs."
    )
    catalogue: bool = _flag("Test every built-in operator, with no need for spec files.")
    operators: Many[UserPath] = _many("FILE", "A Python file that declares operators of your own.")
    reference: str | None = _one(
        "F",
        "Test against this PyTorch function, file.py:name, or this KernelBench problem, and not "
        "against spec files. --backend then names the kernel's function.",
    )
    inputs: JoinedText = _many(
        "TEXT", 'The axes of each tensor that the reference takes, such as "... n, n".', ""
    )
    backward: bool = _flag("Also check the gradients against those of the reference.")
    op: Many[str] = _many("NAME", "Test only this operator.")
    dtype: Many[DTypeName] = _many("NAME", "Run only the tests whose main input has this dtype.")
    chip: Many[str] = _many("NAME", "Load only the spec files in this chip's folder.")
    level: LevelName = _one(
        "LEVEL", "How many cases to run: smoke, standard (the default) or thorough.", "standard"
    )
    profile: ProfileName = _one(
        "P",
        "How accurate a kernel must be: standard (the default), relaxed, torch, cann or cann-mere.",
        "standard",
    )
    allow: Allowances = _many(
        "NAME",
        "Accept a shortcut that kernels take by design: tf32, 16-bit-sums, fp8-sums, "
        "fast-functions, one-pass-variance, flushed-subnormals, finite-inputs or cann-tiling.",
    )
    seed: int = _one("N", "The seed from which cases are generated. Default: 0.", 0)
    max_elements: ElementCount | None = _one(
        "N", "Give the largest tensors just over this many elements, such as 2^31."
    )
    time_budget: Seconds | None = _one(
        "SECONDS",
        "Run cases for about this long, first those that cover the most. If any are left, the "
        "verdict is incomplete; if a required one is, the exit status is 5.",
    )
    waivers: Many[UserPath] = _many("FILE", "A TOML file of known faults that do not fail the run.")
    no_waivers: bool = _flag("Ignore all waivers, both built-in ones and yours.")
    require_all: bool = _flag(
        "Also exit 1 if a result is partial, unsupported or no_reference, unless it is waived."
    )
    fail_on: SeverityName = _one(
        "SEVERITY",
        "Exit 1 only for a failure that is at least this bad: gross, special_values or small. The "
        "others are still shown. Default: small, which is any failure.",
        "small",
    )
    baseline: UserPath | None = _one(
        "FILE", "Exit 1 only for a case that fails worse than in this file, or lost coverage."
    )
    against: str | None = _one("B", "Also run each case on this backend, and compare the two.")
    examples: Many[UserPath] = _many(
        "DIR", "Stored examples to run first, in addition to those in the output folder."
    )
    out: UserPath = _one(
        "DIR", "Where reports and examples go. Default: opcert-results.", Path("opcert-results")
    )
    shard: Shard | None = _one("I/N", "Split the run into N shards and run shard I, from 1 to N.")
    device: Many[str] = _many("NAME", "Passed to the backend. Workers are spread over the devices.")
    workers_per_device: Positive | None = _one(
        "N", "The most workers on one device. Default: no limit on the CPU, and 1 elsewhere."
    )
    option: KeyValues = _many("KEY=VALUE", "Passed to the backend's open().", {})
    timeout: Seconds = _one("SECONDS", "A call that takes longer is a hang. Default: 60.", 60)
    compile_timeout: Seconds | None = _one(
        "SECONDS",
        "The time limit for starting the backend or compiling. Default: 10 times --timeout, and "
        "at least 60.",
    )
    in_process: bool = _flag("Run the backend in opcert's own process, for a debugger.")
    config: UserPath | None = _one("FILE", "Read settings from this TOML file, not pyproject.toml.")
    #: Only a settings file can give these.
    override: Many[Override] = ()

    @property
    def first_device(self) -> str | None:
        return next(iter(self.device), None)

    def workers(self, asked: int) -> int:
        """How many workers to start, if the user asked for this many.

        Each device gets at least one, and at most `workers_per_device`. By default that limit is 1,
        unless all the devices are CPUs.
        """
        chooses_a_gpu = "triton" in self.backend or self.reference
        devices = self.device or ("cuda" if chooses_a_gpu and _has_a_gpu() else "cpu",)
        on_cpu = all(device.partition(":")[0] == "cpu" for device in devices)
        each = self.workers_per_device or (None if on_cpu else 1)
        count = max(asked, len(devices))
        return min(count, each * len(devices)) if each else count

    def arguments(self, *names: str) -> list[str]:
        """The command-line flags that reproduce the named settings, or all if none is named.

        A setting at its default gives no flag. For example: ["--op=Add", "--op=Mul", "--seed=3"].
        """
        words = []
        for name in names or OPTIONS:
            value = getattr(self, name)
            if value == OPTIONS[name].default:
                continue
            if name == "shard":
                value = "/".join(map(str, value))
            elif name == "option":
                value = tuple(f"{key}={text}" for key, text in value.items())
            for item in value if isinstance(value, tuple) else [value]:
                words.append(flag_of(name) if item is True else f"{flag_of(name)}={item}")
        return words


OPTIONS: dict[str, Option] = {f.name: f.metadata["option"] for f in fields(Settings) if f.metadata}

#: The options that `opcert check` takes, in addition to the kernel.
CHECK_OPTIONS = (
    "reference",
    "inputs",
    "backward",
    "dtype",
    "device",
    "allow",
    "profile",
    "level",
    "seed",
    "max_elements",
    "time_budget",
    "waivers",
    "require_all",
    "fail_on",
    "baseline",
    "examples",
    "out",
    "option",
    "timeout",
    "compile_timeout",
    "in_process",
    "config",
)


def flag_of(name: str, prefix: str = "") -> str:
    """The flag of a setting: "time_budget" gives --time-budget, or --opcert-time-budget."""
    return f"--{prefix}{name.replace('_', '-')}"


def _has_a_gpu() -> bool:
    """Whether PyTorch would find a GPU of NVIDIA's or AMD's. Importing it to ask takes seconds."""
    is_hidden = os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return not is_hidden and any(file.exists() for file in _GPU_FILES)
