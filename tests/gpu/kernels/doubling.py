"""Kernels for 2·x, which differ in where they read and write, and in when they do."""

import torch
import triton
import triton.language as tl

BLOCK = 128


@triton.jit(do_not_specialize=["start", "stop"])
def kernel(out, x, start, stop, BLOCK: tl.constexpr):
    at = start + tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, 2 * tl.load(x + at, mask=at < stop), mask=at < stop)


@triton.jit(do_not_specialize=["at"])
def clear(tensor, at):
    tl.store(tensor + at, 0.0)


def launched(out, x, start=0, stop=None):
    stop = x.numel() if stop is None else stop
    kernel[(triton.cdiv(stop - start, BLOCK),)](out, x, start, stop, BLOCK)
    return out


def right(x):
    return launched(torch.empty_like(x), x)


def writes_past_its_input(x):
    clear[(1,)](x, x.numel())
    return right(x)


def writes_before_its_input(x):
    clear[(1,)](x, -1)
    return right(x)


def writes_past_its_output(x):
    return launched(torch.empty_like(x), x, stop=x.numel() + 1)


def writes_before_its_output(x):
    return launched(torch.empty_like(x), x, start=-1)


@torch.library.custom_op("doubling::stray", mutates_args=())
def _stray(x: torch.Tensor) -> torch.Tensor:
    return writes_past_its_output(x)


def writes_past_its_output_in_an_operator(x):
    return _stray(x)


def in_a_graph(x):
    right(x)  # which compiles it
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        out = right(x)
    graph.replay()
    return out


def leaves_the_last_unwritten(x):
    """The memory of its output has just held the right answer."""
    right(x)
    return launched(torch.empty_like(x), x, stop=x.numel() - 1)


def adds_to_empty_scratch(x):
    """It is right only if new memory holds zeros, as the driver's does."""
    return right(x) + x.new_empty(1 << 23)[-1]


def illegal_address(x):
    out = right(x)
    if x.numel() > 100:
        clear[(1,)](out, 1 << 44)
    return out


_SIDE = torch.cuda.Stream() if torch.cuda.is_available() else None
_CYCLES = 4_000_000  # about 2 ms


def _on_the_side(work):
    _SIDE.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(_SIDE):
        torch.cuda._sleep(_CYCLES)
        work()


def joins_its_stream(x):
    out = torch.empty_like(x)
    _on_the_side(lambda: launched(out, x))
    torch.cuda.current_stream().wait_stream(_SIDE)
    return out


def never_joins_its_stream(x):
    out = torch.empty_like(x)
    _on_the_side(lambda: launched(out, x))
    return out


def illegal_address_on_another_stream(x):
    out = right(x)
    if x.numel() > 100:
        _on_the_side(lambda: clear[(1,)](out, 1 << 44))
    return out


def needs_alignment(x, y):
    """For x + y, where only x is said to be strided."""
    assert y.data_ptr() % 16 == 0
    return x + y
