"""Whose code is asking about the GPU, as the frames of the stack show."""

import sys
from collections.abc import Iterator
from types import FrameType

_TOLD_THE_TRUTH = {"torch", "triton", "opcert", *sys.stdlib_module_names}


def caller() -> FrameType:
    """From a mode's method, the frame that called PyTorch. Other modes may lie between."""
    frames = outward(sys._getframe(1))
    return next(frame for frame in frames if frame.f_code.co_name != "__torch_function__")


def outward(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def is_told_the_truth(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _TOLD_THE_TRUTH


def has_triton(frame: FrameType) -> bool:
    """Whether a frame is the user's, and its file has imported Triton, or its code names it."""
    if is_told_the_truth(frame):
        return False
    names = (name.partition(".")[0] for name in frame.f_code.co_names)
    return "triton" in frame.f_globals or "triton" in names
