"""Chooses, on the host, the part of a level to estimate from and the grid to do it on."""

import math
from collections.abc import Sequence

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind.levels import Level, cut, on_canvas

LOOSE = 31  # a support this small is never narrowed
CELLS = 96  # windows are placed to within this fraction of the longer side


def best_window(level: Level, side: int) -> tuple[slice, ...]:
    """The window with the most unclipped edges that run in two directions."""
    shape = level.grey.shape
    if max(shape) <= side:
        return (slice(0, side),) * 2
    cell = max(1, min(max(shape) // CELLS, min(shape) // 4, side // 4))
    rows, columns = ((n - 2) // cell for n in shape)
    grey = level.grey[: rows * cell + 2, : columns * cell + 2]
    usable = ((level.clipped < 0.02) & (level.mask > 0))[1 : rows * cell + 1, 1 : columns * cell + 1]
    down, across = (grey[2:, 1:-1] - grey[:-2, 1:-1]) * usable, (grey[1:-1, 2:] - grey[1:-1, :-2]) * usable
    height, width = min(rows, side // cell), min(columns, side // cell)

    def in_windows(values: np.ndarray) -> np.ndarray:
        cells = values.reshape(rows, cell, -1).sum(1).reshape(rows, columns, cell).sum(2, np.float64)
        sums = np.pad(cells, (1, 0)).cumsum(0).cumsum(1)
        return sums[height:, width:] - sums[:-height, width:] - sums[height:, :-width] + sums[:-height, :-width]

    score = in_windows(down**2) * in_windows(across**2) - in_windows(down * across) ** 2
    corner = np.unravel_index(score.argmax(), score.shape)
    starts = (min(int(index) * cell, max(n - side, 0)) for index, n in zip(corner, shape))
    return tuple(slice(start, start + side) for start in starts)


def support(kernel: np.ndarray, factor: float, bound: float, scale: float) -> int:
    """The side that a kernel may fill at `scale`: what the blur's `bound` allows, but little more than it needs."""
    allowed = (math.ceil(bound * scale) | 1) + 4
    return min(allowed, max(LOOSE, int(1.2 * factor * max(kernels.extent(kernel)) + 8) | 1))


def frame(level: Level, size: int, grids: Sequence[tuple[int, int]], enough: int) -> tuple[Level, int]:
    """The best window of a level on a canvas, and the side of the kernel's frame there.

    `grids` are pairs of those two sides. The first is taken that has room for `size`, and for the level or `enough`.
    """
    needed = min(max(level.grey.shape), enough)
    side, room = next((grid for grid in grids if grid[0] >= needed and grid[1] >= size), grids[-1])
    window = best_window(level, side - min(size, room, side // 2))
    return on_canvas(cut(level, window), (side, side)), room
