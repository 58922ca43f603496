"""The link between a tensor's elements and their offsets in memory, in any layout."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from runtime.layout import batch_channel_area, is_blocked, packed_offset, padded_size
from runtime.value import Layout, Shape, Value

Index = tuple[int, ...]


@dataclass(frozen=True, slots=True)
class MemoryMap:
    shape: Shape  # the tensor's own
    stored: Layout | None
    layout: Layout | None  # of the memory
    pack: int

    @staticmethod
    def of(value: Value, pack: int, layout: Layout | None = None) -> MemoryMap:
        stored = value.layout if value.rank > 1 else None
        return MemoryMap(value.shape, stored, layout or stored, pack)

    @staticmethod
    def choices(value: Value) -> list[Layout | None]:
        """Its own layout first."""
        if value.rank < 2 or value.layout is None:
            return [None]
        return list(dict.fromkeys([value.layout, Layout.NCHW, Layout.NHWC, Layout.NC4HW4]))

    @property
    def title(self) -> str:
        return f"{self.layout} at pack {self.pack}" if self.layout is Layout.NC4HW4 else self.layout or "row-major"

    @property
    def plain(self) -> Shape:
        """The shape as (N, C, ...)."""
        if is_blocked(self.shape, self.stored):
            return (self.shape[0], self.shape[1] * self.shape[4], *self.shape[2:4])
        return (self.shape[0], self.shape[-1], *self.shape[1:-1]) if self.stored is Layout.NHWC else self.shape

    @property
    def size(self) -> int:
        return padded_size(self.plain, self.layout, self.pack)

    @property
    def width(self) -> int:
        """How many elements make a natural row of memory."""
        if self.layout is Layout.NC4HW4:
            return self.pack
        if self.layout == self.stored:
            return self.shape[-1] if self.shape else 1
        return self.plain[1 if self.layout is Layout.NHWC else -1]

    @property
    def explanation(self) -> str:
        if is_blocked(self.shape, self.layout):
            return f"The last axis holds {self.shape[4]} channels side by side, and axis 1 counts such blocks."
        if self.layout is not Layout.NC4HW4:
            orders = {Layout.NHWC: "All channels of one pixel lie together.", Layout.NCHW: "Each channel lies whole."}
            return orders.get(self.layout or Layout.NC4HW4, "The last axis varies fastest.")
        channels, spare = self.plain[1], -self.plain[1] % self.pack
        rest = (
            f"{channels} channels leave {spare} of the last {self.pack} lanes as padding"
            if spare
            else "no lane is spare"
        )
        return f"Channels lie side by side in blocks of {self.pack}; {rest}."

    def to_plain(self, index: Index) -> Index:
        if is_blocked(self.shape, self.stored):
            return (index[0], index[1] * self.shape[4] + index[4], *index[2:4])
        return (index[0], index[-1], *index[1:-1]) if self.stored is Layout.NHWC else index

    def from_plain(self, index: Index) -> Index:
        if is_blocked(self.shape, self.stored):
            block, lane = divmod(index[1], self.shape[4])
            return (index[0], block, *index[2:], lane)
        return (index[0], *index[2:], index[1]) if self.stored is Layout.NHWC else index

    def offset(self, index: Index) -> int:
        plain = self.to_plain(index)
        if self.layout is Layout.NC4HW4:
            return packed_offset(plain, self.plain, self.pack)
        if self.layout == self.stored:
            return _ravel(index, self.shape)
        if self.layout is Layout.NHWC:
            return _ravel((plain[0], *plain[2:], plain[1]), self._channels_last)
        return _ravel(plain, self.plain)

    def index(self, offset: int) -> Index | None:
        """The element at an offset; None in a padding lane."""
        if self.layout is Layout.NC4HW4:
            batch, channels, area = batch_channel_area(self.plain)
            block, n, place, lane = unravel(offset, (math.ceil(channels / self.pack), batch, area, self.pack))
            channel = block * self.pack + lane
            return self.from_plain((n, channel, *unravel(place, self.plain[2:]))) if channel < channels else None
        if self.layout == self.stored:
            return unravel(offset, self.shape)
        if self.layout is Layout.NHWC:
            n, *pixel, channel = unravel(offset, self._channels_last)
            return self.from_plain((n, channel, *pixel))
        return self.from_plain(unravel(offset, self.plain))

    @property
    def _channels_last(self) -> Shape:
        return (self.plain[0], *self.plain[2:], self.plain[1])


def unravel(offset: int, shape: Shape) -> Index:
    return tuple(map(int, np.unravel_index(offset, shape))) if shape else ()


def _ravel(index: Index, shape: Shape) -> int:
    return int(np.ravel_multi_index(index, shape)) if shape else 0
