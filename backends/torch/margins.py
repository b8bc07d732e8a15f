"""Memory on a device between two margins of known bytes, which reveal a stray write."""

from collections.abc import Sequence

import torch

from opcert.backends.outcome import StrayWrite

#: In bytes. This keeps the allocator's alignment, and holds a stray block of 1,024 floats.
MARGIN = 4096
#: In bytes: the largest block that is copied asynchronously. Such a copy needs pinned memory, which
#: PyTorch never frees.
_LARGEST_PINNED = 1 << 20


def can_cut_storage(device: torch.device) -> bool:
    """Whether a storage on this device is plain bytes, so that a slice of it is a storage too.

    On a plugin's device, a storage may carry further data.
    """
    return device.type in ("cpu", "cuda")


def synchronize(device: torch.device) -> None:
    """Wait for all streams of a device. A fault in work that was still running is raised here."""
    if device.type == "mps":  # whose function takes no device
        torch.mps.synchronize()
    elif wait := getattr(getattr(torch, device.type, None), "synchronize", None):
        wait(device)


class Allocation:
    """Memory for one tensor, with a margin on each side."""

    def __init__(self, name: str, size: int, byte: int, device: torch.device) -> None:
        """`size` bytes for the tensor of that name. They and the margins are filled with `byte`."""
        self.name = name
        self.byte = byte
        self.whole = torch.full([MARGIN + size + MARGIN], byte, dtype=torch.uint8, device=device)

    def inside(self) -> torch.Tensor:
        """The bytes between the margins, as a uint8 tensor.

        Where the device allows, it has a storage of its own at offset 0, so that it looks like a
        new tensor.
        """
        end = len(self.whole) - MARGIN
        if not can_cut_storage(self.whole.device):
            return self.whole[MARGIN:end]
        return self.whole.new_empty(0).set_(self.whole.untyped_storage()[MARGIN:end])

    def check(self, copy: torch.Tensor) -> None:
        """Raise StrayWrite if a margin has changed. `copy` is on the host, with both margins."""
        margins = {"before the start": copy[:MARGIN], "past the end": copy[-MARGIN:]}
        for side, margin in margins.items():
            if (margin.numpy() != self.byte).any():
                raise StrayWrite(f"wrote {side} of {self.name}")


def check_margins(blocks: Sequence[Allocation]) -> None:
    """Raise StrayWrite if any margin has changed. Only the margins are copied to the host."""
    if not blocks:
        return
    margins = []
    for block in blocks:
        margins += [block.whole[:MARGIN], block.whole[-MARGIN:]]
    copies = torch.cat(margins).cpu().split(2 * MARGIN)  # type: ignore[no-untyped-call]
    for block, copy in zip(blocks, copies, strict=True):
        block.check(copy)


def on_host(blocks: Sequence[Allocation]) -> list[torch.Tensor]:
    """A host copy of each block. It synchronises only once, which is slow on a shared GPU."""
    wholes = [block.whole for block in blocks]
    copies = [x.to("cpu", non_blocking=x.is_cuda and len(x) <= _LARGEST_PINNED) for x in wholes]
    if wholes:
        synchronize(wholes[0].device)
    return copies
