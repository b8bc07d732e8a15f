"""Where an axis lies in one tensor, and how it goes through views and writes."""

from typing import NamedTuple

from opcert.reference.tracing.memory import Place


class Track(NamedTuple):
    """Where the followed axis, of this `length`, lies in a tensor.

    It may have been merged with others, as heads are with the batch. Position i of the tensor's
    `axis` then belongs to slice i // `inner` % `length`.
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
    """The track at `end`, given that at `start`. Both are places in one storage.

    None if all the slices at `start` are the same memory.
    """
    stride = track.stride_in(start)
    if not stride:
        return None
    if _track_at(start, stride, track.length) != track:
        raise Dependent
    return _track_at(end, stride, track.length)


def _track_at(place: Place, stride: int, length: int) -> Track:
    """The track of a tensor, if address a of its storage is in slice a // `stride` % `length`."""
    period = stride * length
    track = None
    # How far the other axes reach into a slice. Steps of a whole period stay in the same slice.
    reach = place.offset % period
    for axis, (size, step) in enumerate(zip(place.shape, place.strides, strict=True)):
        if size == 1 or step % period == 0:
            continue
        if track is None and stride % step == 0 and size * step % period == 0:
            track = Track(axis, length, inner=stride // step)
            reach += stride - step
        else:
            reach += (size - 1) * step
    if track is None or reach >= stride:
        raise Dependent
    return track
