"""A command line that cannot be parsed must not leave an earlier pass in its output folder."""

from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path

from opcert.conformance.cli.reports import is_among
from opcert.conformance.recording.output import output_flags, remove_earlier_report
from opcert.conformance.settings.loading import output_folder


def remove_stale_report(words: Sequence[str], commands: Sequence[str]) -> None:
    """Removes the earlier report from the folder that a refused command would have written to.

    `words` are the command line's arguments, and `commands` the names of all commands.
    """
    given, others = output_flags(words)
    command = _command_meant(others, commands)
    if command in ("check", "run", "sweep"):
        remove_earlier_report(output_folder(given, Path.cwd(), searching=command != "check"))
    elif command == "merge" and given["out"]:
        out, sources = Path(given["out"]), [Path(word) for word in others if Path(word).exists()]
        # The folder's report may be one of the shards to merge, and must then be kept.
        if not is_among(out, sources):
            remove_earlier_report(out)


def _command_meant(words: Sequence[str], commands: Sequence[str]) -> str | None:
    """The first command that one of the words names, even if it is misspelt."""
    for word in words:
        if not word.startswith("-") and (nearest := get_close_matches(word, commands, n=1)):
            return nearest[0]
    return None
