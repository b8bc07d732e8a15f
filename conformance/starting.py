"""The start of every run that has an output folder, whether from a command or from pytest.

Importing a framework takes seconds. So the backends' processes are started first, and this module
imports the rest of opcert while they load. planning/ahead.py starts them. A target is a value of
--backend, such as "torch" or "npu.py:Npu".
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

from opcert.conformance.settings.options import Settings
from opcert.specs.imports import long_lived


@contextmanager
def started(
    given: Mapping[str, Any],
    folder: Path,
    *,
    runs_here: bool,
    searching: bool = True,
    prefix: str = "",
    check_arguments: Callable[[], None] | None = None,
) -> Iterator[Settings]:
    """Locks the output folder for as long as the block lasts, and gives the settings.

    given:            the value of each option as it was typed, by name
    folder:           the folder that paths are relative to
    runs_here:        the tests will run in this process, and not in a pool's workers
    searching:        look for a settings file, if none is named
    prefix:           what the flags of the options start with, for messages
    check_arguments:  raises for a bad argument. It is called after the earlier report is removed,
                      so that a refused run does not leave an old pass in the folder
    """
    with ExitStack() as stack:
        # What is imported here lives until exit, so the garbage collector need not search it.
        with long_lived():
            from opcert.conformance.planning.ahead import (
                preload_for,
                sharing_imports,
                started_ahead,
            )

            def start(
                targets: Sequence[str], preload: tuple[str, ...]
            ) -> AbstractContextManager[None]:
                """Starts each backend's process, or the templates that workers will fork from."""
                if runs_here:
                    return started_ahead(targets, folder, preload)
                return sharing_imports(targets)

            # First the backends of the command line, before any file is read.
            if not given.get("in_process"):
                preload = preload_for(given.get("reference"), bool(given.get("backward")))
                stack.enter_context(start(given["backend"] or (), preload))

            from opcert.backends.builtin import DEFAULTS
            from opcert.conformance.recording.output import taken_over
            from opcert.conformance.settings.loading import load_settings

            stack.enter_context(taken_over(given, folder, searching))
            if check_arguments:
                check_arguments()
            settings = load_settings(given, folder, prefix, searching)
            if not settings.in_process:  # a settings file may name the backends
                preload = preload_for(settings.reference, settings.backward)
                stack.enter_context(start(settings.backend or DEFAULTS, preload))

            # These are imported now, to be long-lived.
            import opcert.conformance.recording.recorder

            if runs_here:
                import opcert.conformance.engine.worker  # noqa: F401

        yield settings
