"""Memory on a device between two margins of known bytes, which reveal a stray write."""

from collections.abc import Sequence

import torch

from opcert.backends.outcome import StrayWrite

#: It keeps the allocator's alignment, and holds a stray block of 1,024 floats.
MARGIN = 4096
#: PyTorch never frees the pinned memory that a copy needs if it is not to wait.
_LARGEST_PINNED = 1 << 20


def can_cut_storage(device: torch.device) -> bool:
    """The storage of a plugin's device may be more than a run of bytes."""
    return device.type in ("cpu", "cuda")


def synchronize(device: torch.device) -> None:
    """Wait for all of its streams. A fault in work that was still running is raised here."""
    if device.type == "mps":  # it has only one
        torch.mps.synchronize()
    elif wait := getattr(getattr(torch, device.type, None), "synchronize", None):
        wait(device)


class Block:
    def __init__(self, name: str, size: int, byte: int, device: torch.device) -> None:
        """`size` bytes for the tensor of that name. They and the margins are filled with `byte`."""
        self.name, self.byte = name, byte
        self.whole = torch.full([MARGIN + size + MARGIN], byte, dtype=torch.uint8, device=device)

    def inside(self) -> torch.Tensor:
        """Where it can be, it is all of a storage, as a newly made tensor is."""
        end = len(self.whole) - MARGIN
        if not can_cut_storage(self.whole.device):
            return self.whole[MARGIN:end]
        return self.whole.new_empty(0).set_(self.whole.untyped_storage()[MARGIN:end])

    def check(self, copy: torch.Tensor) -> None:
        """Raises StrayWrite. `copy` is on the host, and has both margins, if not what is inside."""
        margins = {"before the start": copy[:MARGIN], "past the end": copy[-MARGIN:]}
        for side, margin in margins.items():
            if (margin.numpy() != self.byte).any():
                raise StrayWrite(f"wrote {side} of {self.name}")


def check_margins(blocks: Sequence[Block]) -> None:
    """Raises StrayWrite."""
    if blocks:
        parts = [part for one in blocks for part in (one.whole[:MARGIN], one.whole[-MARGIN:])]
        copies = torch.cat(parts).cpu().split(2 * MARGIN)  # type: ignore[no-untyped-call]
        for block, copy in zip(blocks, copies, strict=True):
            block.check(copy)


def on_host(blocks: Sequence[Block]) -> list[torch.Tensor]:
    """Copies of them. Where processes share a GPU each wait takes milliseconds, so there is one."""
    wholes = [block.whole for block in blocks]
    copies = [x.to("cpu", non_blocking=x.is_cuda and len(x) <= _LARGEST_PINNED) for x in wholes]
    if wholes:
        synchronize(wholes[0].device)
    return copies
