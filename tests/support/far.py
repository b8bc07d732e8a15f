"""The two runners, as far sides to test against."""

import os
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path

from opcert.backends.runners.files import NAMES, text_of

STRICT = "-std=c99", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Werror"


def command(*words):
    return "exec:" + shlex.join(map(str, words))


@cache
def runner_file(language):
    path = Path(os.environ["XDG_CACHE_HOME"], NAMES[language])
    path.write_text(text_of(language))
    return path


def through_python(target):
    """In this Python, whose opcert has the reference too."""
    return command(sys.executable, runner_file("python"), target)


@cache
def c_runner(compiler="cc", *flags):
    path = runner_file("c").with_name(f"runner-{compiler}{len(flags)}")
    subprocess.run([compiler, *STRICT, *flags, runner_file("c"), "-ldl", "-o", path], check=True)
    return path
