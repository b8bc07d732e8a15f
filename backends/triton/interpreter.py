"""Triton's interpreter, patched so that it computes as a GPU does, and more quickly."""

from contextlib import AbstractContextManager
from dataclasses import replace
from functools import cache
from types import ModuleType, SimpleNamespace

from opcert.backends.triton import arithmetic, backports, libdevice, syntax
from opcert.backends.triton.internals import Patch, Private, language, patched, require_interpreter


def mended_interpreter() -> AbstractContextManager[None]:
    """Inside, kernels can be interpreted, and not compiled. Raises Unsupported if they cannot."""
    return patched(_patches())


@cache
def _patches() -> list[Patch]:
    require_interpreter()
    # By default the interpreter does each sum and product of integers again in 64 bits, for an
    # assertion that is off.
    options = replace(Private.OPTIONS.get(), sanitize_overflow=False)
    mends = [
        Private.OPTIONS.replaced_by(options),
        *arithmetic.patches(),
        *backports.patches(),
        *libdevice.patches(),
        *syntax.patches(),
    ]
    with patched(mends):
        patches = [*mends, *_language_patches()]
    syntax.replacements |= {
        id(getattr(owner, name)): replacement
        for owner, name, replacement in patches
        if isinstance(owner, ModuleType) and owner.__name__.startswith("triton.language")
    }
    return patches


def _language_patches() -> list[Patch]:
    """The interpreter's own patches of Triton's language, worked out once.

    It would make them anew for each launch, and for each call from one kernel to another. That
    takes a millisecond. The latter it would never undo, and no kernel would compile after it.
    """
    tl = language()
    scope = Private.PATCH_LANGUAGE.get()(SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    patches = [Patch(owner, name, getattr(owner, name)) for owner, name, _ in scope._changes]
    scope.restore()  # which leaves it empty
    return [*patches, Private.PATCH_LANGUAGE.replaced_by(lambda function: scope)]
