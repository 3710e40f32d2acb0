"""An R-tree over boxes of two or three dimensions, packed once by sort-tile-recursive.

A box is its lower corner and then its upper one. One that holds NaN meets nothing.
"""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from nunatak.kernels.compiler import borrowing_kernel

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]

_FAN = 8
_DEEPEST = 24
_PAIRS_AT_ONCE = 65_536


class RTree:
    def __init__(self, boxes: Floats) -> None:
        axes = boxes.shape[1] // 2
        # An entry's link is its row if it is a leaf, and otherwise the first of its children.
        links = np.flatnonzero(~np.isnan(boxes).any(axis=1))
        boxes, self._size = boxes[links], len(links)
        levels: list[tuple[Floats, Integers]] = []
        start = 0
        while not levels or len(levels[-1][1]) > _FAN:
            order = _tiled(boxes)
            spare = -len(order) % _FAN if len(order) else _FAN
            boxes = np.concatenate([boxes[order], np.full((spare, 2 * axes), np.nan)])
            levels.append((boxes, np.concatenate([links[order], np.zeros(spare, np.int64)])))
            links, start = np.arange(start, start + len(boxes), _FAN), start + len(boxes)
            groups = boxes.reshape(-1, _FAN, 2 * axes)
            lows, highs = groups[..., :axes], groups[..., axes:]
            boxes = np.hstack([np.fmin.reduce(lows, axis=1), np.fmax.reduce(highs, axis=1)])
        self._leaves = len(levels[0][1])
        self._links = np.concatenate([level[1] for level in levels])
        # Each node's corners lie side by side, so that its entries are tested at once.
        entries = np.concatenate([level[0] for level in levels])
        self._nodes = entries.reshape(-1, _FAN, 2 * axes).transpose(0, 2, 1).ravel()

    def pairs(self, boxes: Floats, most: int | None = None) -> Iterator[tuple[Integers, Integers]]:
        """Positions in `boxes`, ascending, and the rows that they meet: up to `most` for each."""
        boxes, stack = np.ascontiguousarray(boxes), np.empty(_FAN * _DEEPEST, np.int64)
        most = min(most or self._size, self._size)
        start = 0
        while start < len(boxes) and most:
            found = np.empty((2, _PAIRS_AT_ONCE + most), np.int64)
            start, count = _search(
                self._nodes, self._links, self._leaves, boxes, start, most, stack, found
            )
            yield found[0, :count], found[1, :count]


def _tiled(boxes: Floats) -> Integers:
    """An order in which each run of `_FAN` boxes lies close together."""
    axes = boxes.shape[1] // 2
    slices = math.ceil(math.ceil(len(boxes) / _FAN) ** (1 / axes)) or 1
    with np.errstate(invalid="ignore"):  # an endless box has no centre, and may go anywhere
        centres = boxes[:, :axes] / 2 + boxes[:, axes:] / 2
    order = np.argsort(centres[:, 0])
    for axis in range(1, axes):
        size = _FAN * slices ** (axes - axis)
        for start in range(0, len(order), size):
            tile = order[start : start + size]
            tile[:] = tile[np.argsort(centres[tile, axis])]
    return order


@borrowing_kernel
def _meeting(nodes: Floats, at: int, boxes: Floats, row: int, axis: int, axes: int) -> int:
    """A bit for each entry of a node that meets the box along one axis."""
    low, high = boxes[row, axis], boxes[row, axes + axis]
    lows, highs = np.uint64(at + axis * _FAN), np.uint64(at + (axes + axis) * _FAN)
    bits = 0
    for i in range(_FAN):
        meets = (nodes[lows + np.uint64(i)] <= high) & (nodes[highs + np.uint64(i)] >= low)
        bits |= meets << i
    return bits


@borrowing_kernel
def _search(
    nodes: Floats,
    links: Integers,
    leaves: int,
    boxes: Floats,
    start: int,
    most: int,
    stack: Integers,
    found: Integers,
) -> tuple[int, int]:
    """Search while `found` has room for a whole row. Gives the next row and the pairs' number."""
    axes, count = boxes.shape[1] // 2, 0
    for row in range(start, len(boxes)):
        if count + most > found.shape[1]:
            return row, count
        stack[0], depth, limit = len(links) - _FAN, 1, count + most
        while depth and count < limit:
            depth -= 1
            first, bits = stack[depth], -1
            for axis in range(axes):
                bits &= _meeting(nodes, first * 2 * axes, boxes, row, axis, axes)
            if first >= leaves:
                for i in range(_FAN):  # without branches, which would be hard to predict
                    stack[np.uint64(depth)] = links[np.uint64(first + i)]
                    depth += bits >> i & 1
            elif bits:
                for i in range(_FAN):
                    if count < limit:
                        found[0, np.uint64(count)] = row
                        found[1, np.uint64(count)] = links[np.uint64(first + i)]
                        count += bits >> i & 1
    return len(boxes), count
