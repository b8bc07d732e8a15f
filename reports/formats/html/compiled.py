"""Keeping compiled templates in `__pycache__`, as Python keeps compiled modules.

Compiling them takes ten times as long as rendering a small report.
"""

import sys
from contextlib import suppress
from importlib.util import cache_from_source
from pathlib import Path

import jinja2
from jinja2.bccache import Bucket, FileSystemBytecodeCache


class CompiledTemplates(FileSystemBytecodeCache):
    """`module` is the file that sets up the environment, which the compiled code depends on too."""

    def __init__(self, module: Path) -> None:
        super().__init__(str(Path(cache_from_source(module)).parent))
        self._module = module

    def get_source_checksum(self, source: str) -> str:
        made_by = f"{jinja2.__version__} {self._module.read_text(encoding='utf-8')}"
        return super().get_source_checksum(made_by + source)

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(Exception):  # a damaged file is as good as none
            super().load_bytecode(bucket)

    def dump_bytecode(self, bucket: Bucket) -> None:
        if not sys.dont_write_bytecode:
            with suppress(OSError):  # the installation may be read-only
                super().dump_bytecode(bucket)
