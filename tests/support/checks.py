"""`opcert check` in this process, which has PyTorch imported already."""

import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from io import StringIO
from unittest import mock

import pytest

from opcert.conformance.cli import main


def opcert(project, *words):
    """The exit status, and all that was printed."""
    with (
        chdir(project.folder),
        mock.patch.object(sys, "argv", ["opcert", *map(str, words)]),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.dict("os.environ"),
        redirect_stdout(output := StringIO()),
        redirect_stderr(output),
        pytest.raises(SystemExit) as stopped,
    ):
        main()
    return stopped.value.code, output.getvalue()


def check(project, kernel, reference, *words):
    quick = "--level", "smoke", "--in-process"
    return opcert(project, "check", kernel, "--reference", reference, *quick, *words)
