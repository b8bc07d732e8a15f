"""Checking each load, store and atomic of a kernel in Triton's interpreter.

An access must lie in the memory of the tensor that its pointer came from, and must not race with
another program's (races.py). That memory is the tensor's whole storage, of which it may be a view.

To know where a pointer came from, the number of its tensor is put in the top 16 bits of its
address, which no real address uses. That *tag* survives all arithmetic on pointers, and is taken
off before memory is touched. A pointer that a kernel makes from an integer has no tag, and is not
checked.
"""

import ctypes
import inspect
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

import numpy as np

from opcert.backends.triton import syntax
from opcert.backends.triton.internals import Private, new_handle, patched
from opcert.backends.triton.races import Access, History
from opcert.specs.dtypes import Array, bits

_TAG_SHIFT = 48
_ADDRESS_BITS = np.uint64((1 << _TAG_SHIFT) - 1)
#: A frame of code in one of these packages is no line of the user's kernel.
_NOT_THE_KERNEL = ("triton.", "opcert.backends.triton.")


@dataclass
class BadAccess:
    """The first access that was wrong, in words. At most one of the two is set.

    It is kept here, since the user's code may catch the exception that ends the launch.
    """

    stray: str | None = None
    race: str | None = None


class LaunchStopped(Exception):
    """Ends a launch before a wrong access is made."""


@dataclass
class _Memory:
    """The storage of one or more arguments of a launch."""

    name: str
    #: Its address, with its tag, and its size in bytes.
    start: int
    size: int
    #: By the bytes of an element, since a kernel may cast its pointer to another dtype.
    histories: dict[int, History] = field(default_factory=dict)

    def history(self, width: int) -> History:
        if width not in self.histories:
            self.histories[width] = History(self.size // width)
        return self.histories[width]

    def bits_at(self, offsets: Array, width: int) -> Array:
        """The present elements at these offsets in bytes, as unsigned integers."""
        content = (ctypes.c_char * self.size).from_address(self.start & int(_ADDRESS_BITS))
        at_every_byte: Array = np.ndarray(
            self.size - width + 1, f"u{width}", memoryview(content), strides=1
        )
        return np.asarray(at_every_byte[offsets])


def checked_accesses(bad: BadAccess, finds_races: bool = True) -> AbstractContextManager[None]:
    """Inside, a wrong access ends its launch with an exception, and is noted in `bad`."""
    checker = _Checker(bad, finds_races)
    wrappers: dict[Private, Callable[..., Any]] = {
        Private.RUN_GRID: checker.run_grid,
        Private.CONVERT_ARGUMENT: checker.convert_argument,
        Private.START_PROGRAM: checker.start_program,
        Private.POINTER_TO_INTEGER: _pointer_to_integer,
        Private.MASKED_LOAD: checker.load,
        Private.MASKED_STORE: checker.store,
        Private.ATOMIC: checker.atomic,
        Private.COMPARE_AND_SWAP: checker.compare_and_swap,
    }
    if Private.ATOMIC_STORE.exists():
        wrappers[Private.ATOMIC_STORE] = checker.atomic_store
    return patched([name.wrapped_by(wrapper) for name, wrapper in wrappers.items()])


class _Checker:
    """Each public method takes the interpreter's own function, and then that function's arguments.

    The pointers, masks and values among those are the interpreter's *handles*, whose `data` is a
    NumPy array.
    """

    def __init__(self, found: BadAccess, finds_races: bool) -> None:
        self.found = found
        self._finds_races = finds_races
        #: Of this launch: the names of its arguments by the address of their storage, and their
        #: memories by tag.
        self._names: dict[int, str] = {}
        self._memories: dict[int, _Memory] = {}
        #: The place in the grid of each program that has started. The last is running.
        self._programs: list[tuple[int, int, int]] = []
        #: Whether the running program may have waited for others, as by taking a lock. Its later
        #: accesses then do not count as races. An atomic on a single element may be such a wait, if
        #: its result is used. So may a compare-and-swap or a volatile load.
        self._may_have_waited = False

    def run_grid(self, original: Any, executor: Any, /, *args: Any, **kwargs: Any) -> Any:
        named = dict(zip(inspect.signature(executor.fn).parameters, args, strict=False)) | kwargs
        tensors = {name: x for name, x in reversed(named.items()) if _has_storage(x)}
        self._names = {_storage_of(x).data_ptr(): name for name, x in tensors.items()}
        self._memories, self._programs = {}, []
        return original(executor, *args, **kwargs)

    def convert_argument(self, original: Any, argument: Any) -> Any:
        """Tags the pointer to a tensor. Views of one storage get one tag."""
        converted = original(argument)
        if _has_storage(argument):
            storage = _storage_of(argument)
            address = storage.data_ptr()
            tags = {m.start & int(_ADDRESS_BITS): tag for tag, m in self._memories.items()}
            tag = tags.get(address, len(tags) + 1)
            name = self._names.get(address, "a tensor")
            self._memories.setdefault(
                tag, _Memory(name, address | tag << _TAG_SHIFT, storage.nbytes())
            )
            converted.handle.data |= np.uint64(tag << _TAG_SHIFT)
        return converted

    def start_program(self, original: Any, builder: Any, x: int, y: int, z: int) -> Any:
        self._programs.append((x, y, z))
        self._may_have_waited = False
        return original(builder, x, y, z)

    def load(
        self, original: Any, builder: Any, pointers: Any, mask: Any, *rest: Any, **named: Any
    ) -> Any:
        if named["is_volatile"] if named else rest[-1]:  # it is the last argument
            self._may_have_waited = True
        self._check(Access.READ, pointers, mask.data)
        return original(builder, _untagged(pointers), mask, *rest, **named)

    def store(
        self, original: Any, builder: Any, pointers: Any, values: Any, mask: Any, *rest: Any
    ) -> Any:
        self._check(Access.WRITE, pointers, mask.data, values.data)
        return original(builder, _untagged(pointers), values, mask, *rest)

    def atomic(
        self,
        original: Any,
        builder: Any,
        op: Any,
        pointers: Any,
        values: Any,
        mask: Any,
        *rest: Any,
    ) -> Any:
        if pointers.data.size == 1 and not syntax.is_result_dropped.get():
            self._may_have_waited = True
        self._check(Access.ATOMIC_SUM if "ADD" in op.name else Access.ATOMIC, pointers, mask.data)
        return original(builder, op, _untagged(pointers), values, mask, *rest)

    def atomic_store(self, original: Any, /, *args: Any) -> Any:
        """The interpreter makes a plain store of it, which `store` checks for its bounds."""
        self._may_have_waited = True
        return original(*args)

    def compare_and_swap(self, original: Any, builder: Any, pointers: Any, *rest: Any) -> Any:
        self._may_have_waited = True
        self._check(Access.ATOMIC, pointers, np.ones(1, bool))
        return original(builder, _untagged(pointers), *rest)

    def _check(
        self, access: Access, pointers: Any, mask: Array, values: Array | None = None
    ) -> None:
        """Checks the access at each pointer that the mask leaves on. A store gives its `values`."""
        is_on = np.broadcast_to(np.asarray(mask, bool), pointers.data.shape)
        addresses = np.asarray(pointers.data)[is_on]
        if not addresses.size:
            return
        if values is not None:
            values = bits(np.broadcast_to(values, is_on.shape)[is_on])
        width = max(pointers.get_element_ty().primitive_bitwidth // 8, 1)
        tags = addresses >> np.uint64(_TAG_SHIFT)
        if (tags == tags[0]).all():
            self._check_in(int(tags[0]), access, addresses, width, values)
            return
        for tag in np.unique(tags):  # as after `tl.where` between two pointers
            has_it = tags == tag
            own_values = None if values is None else values[has_it]
            self._check_in(int(tag), access, addresses[has_it], width, own_values)

    def _check_in(
        self, tag: int, access: Access, addresses: Array, width: int, values: Array | None
    ) -> None:
        """As `_check`, for addresses that all have one tag. An element has `width` bytes."""
        if not tag:
            return
        if tag not in self._memories:  # an offset so large that it changed the tag
            self._stop(stray=f"{kernel_line()} {access.value} far outside any tensor")
        memory = self._memories[tag]
        offsets = (addresses - np.uint64(memory.start)).view(np.int64)
        is_outside = (offsets < 0) | (offsets > memory.size - width)
        if is_outside.any():
            element = int(offsets[is_outside.argmax()]) // width
            side = "before the start" if element < 0 else "past the end"
            self._stop(
                stray=f"{kernel_line()} {access.value} {side} of {memory.name}, first at element "
                f"{element:,} of {memory.size // width:,}, in program {self._programs[-1]}"
            )

        if self._finds_races:
            self._check_for_race(memory, access, offsets, width, values)

    def _check_for_race(
        self, memory: _Memory, access: Access, offsets: Array, width: int, values: Array | None
    ) -> None:
        history, program = memory.history(width), len(self._programs)
        elements = offsets // width
        if values is not None:
            is_unchanged = values == memory.bits_at(offsets, width)
            history.add(program, Access.WRITE_UNCHANGED, elements[is_unchanged])
            elements = elements[~is_unchanged]
        race = None if self._may_have_waited else history.race_with(program, access, elements)
        if race:
            self._stop(
                race=f"{kernel_line()} {access.value} an element of {memory.name} that another "
                f"program {race.access.value}, first at element {race.element:,}, in programs "
                f"{self._programs[race.program - 1]} and {self._programs[-1]}"
            )
        history.add(program, access, elements)

    def _stop(self, stray: str | None = None, race: str | None = None) -> NoReturn:
        if not (self.found.stray or self.found.race):
            self.found.stray, self.found.race = stray, race
        raise LaunchStopped(stray or race)


def _has_storage(argument: Any) -> bool:
    is_pointer = hasattr(argument, "data_ptr")
    return is_pointer and hasattr(getattr(argument, "base", argument), "untyped_storage")


def _storage_of(tensor: Any) -> Any:
    """`triton.reinterpret` wraps a tensor, and has it as `base`."""
    return getattr(tensor, "base", tensor).untyped_storage()


def _untagged(pointers: Any) -> Any:
    return new_handle(pointers.data & _ADDRESS_BITS, pointers.dtype)


def _pointer_to_integer(original: Any, builder: Any, pointers: Any, dtype: Any) -> Any:
    return original(builder, _untagged(pointers), dtype)


def kernel_line() -> str:
    """The line of the kernel that is running, as in "kernels.py:12"."""
    frame: FrameType | None = sys._getframe()
    while frame and str(frame.f_globals.get("__name__")).startswith(_NOT_THE_KERNEL):
        frame = frame.f_back
    return f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}" if frame else "the kernel"
