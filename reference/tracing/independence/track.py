"""Where an axis lies in one tensor, and how it goes through views and writes."""

from typing import NamedTuple

from opcert.reference.tracing.memory import Place


class Track(NamedTuple):
    """Where the followed axis, of this `length`, lies in a tensor.

    It may have been merged with others, as heads are with the batch. Position i of the tensor's
    `axis` then belongs to slice i // `inner` % `length`.

    For a batch of 2 with 3 heads, merged into one axis of size 6, the batch has length 2 and inner
    3, and the heads have length 3 and inner 1.
    """

    axis: int
    length: int
    inner: int = 1

    def stride_in(self, place: Place) -> int:
        """How far apart two slices lie in the storage."""
        return place.strides[self.axis] * self.inner


class Dependent(Exception):
    """The axis is not independent, or it cannot be shown to be."""


def moved(track: Track, start: Place, end: Place) -> Track | None:
    """Converts a track from one view of a storage, `start`, to another view of it, `end`.

    None if the axis is broadcast at `start`, so that all its slices are the same memory. Raises
    Dependent if the slices do not lie along one axis of each view.
    """
    stride = track.stride_in(start)
    if not stride:
        return None
    if _track_at(start, stride, track.length) != track:
        raise Dependent
    return _track_at(end, stride, track.length)


def _track_at(place: Place, stride: int, length: int) -> Track:
    """Finds the axis of a view along which the slices lie. Raises Dependent if no one axis fits.

    The element at address a of the storage belongs to slice a // `stride` % `length`.
    """
    # Addresses that are this far apart belong to the same slice.
    cycle = stride * length
    track = None
    # The furthest address, within a cycle, of an element that the track puts in slice 0. It must
    # stay below `stride`, or that element really belongs to another slice.
    furthest = place.offset % cycle
    for axis, (size, step) in enumerate(zip(place.shape, place.strides, strict=True)):
        if size == 1 or step % cycle == 0:
            continue  # moving along this axis never changes the slice
        # The axis carries the slices if its step divides their stride, and it spans whole cycles.
        if track is None and stride % step == 0 and size * step % cycle == 0:
            track = Track(axis, length, inner=stride // step)
            furthest += stride - step
        else:
            furthest += (size - 1) * step
    if track is None or furthest >= stride:
        raise Dependent
    return track
