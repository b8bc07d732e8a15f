"""Giving a command some of the options that settings/options.py declares."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from opcert.conformance.settings.options import OPTIONS, Settings, flag_of

F = TypeVar("F", bound=Callable[..., None])

#: The options of every command that starts a backend.
BACKEND_OPTIONS = ("backend", "device", "option", "timeout", "compile_timeout", "in_process")
#: The options that make a PyTorch function the reference.
PAIR_OPTIONS = ("reference", "inputs", "backward", "dtype")


def with_options(*names: str, **helps: str) -> Callable[[F], F]:
    """A decorator that adds the named options to a command, whose last parameter is `**given`.

    The command gets each option in `given`, as it was typed. One that was not typed is None, or
    False for a flag. `helps` replace the usual help texts, by name.
    """

    def parameter(name: str) -> inspect.Parameter:
        """Typer's parameter for an option. Its value stays text, for loading.py to check."""
        option = OPTIONS[name]
        is_flag = option.metavar is None
        text = list[str] if option.repeats else str
        for_typer = typer.Option(
            flag_of(name),
            metavar=option.metavar,
            help=helps.get(name, option.help),
            show_default=False,
        )
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if is_flag else None,
            annotation=Annotated[bool if is_flag else text | None, for_typer],
        )

    def decorate(command: Any) -> Any:
        """Typer reads a command's signature, so `**given` is replaced there by the options."""
        *declared, _given = inspect.signature(command).parameters.values()
        command.__signature__ = inspect.Signature([*declared, *map(parameter, names)])
        command.__annotations__ = {
            p.name: p.annotation for p in command.__signature__.parameters.values()
        }
        return command

    return decorate


def settings_from(given: dict[str, Any]) -> Settings:
    """The checked settings, from the typed options and the project's settings file."""
    from opcert.conformance.settings.loading import load_settings

    return load_settings(given, Path.cwd())
