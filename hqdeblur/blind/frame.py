"""A dozen windows spread over a photograph of any size, at any scale. Only they are worked on at full resolution."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hqdeblur.blind import levels, windows
from hqdeblur.blind.levels import Level

LARGEST = 2048  # pixels a side: a larger photograph is reduced by a whole factor
CELLS = (3, 4)  # along the shorter side and the longer: each has one window
SHARE = 0.4  # of the shorter side, the most that a window takes


class Frame(NamedTuple):
    """A checked photograph, and the pyramid of its copy that is reduced by `step`. Scales are those of the copy."""

    image: np.ndarray
    ignored: np.ndarray | None
    gain: float
    reduced: levels.Pyramid
    step: int


def frame_of(image: np.ndarray, ignored: np.ndarray | None, gain: float, known: levels.Pyramid | None = None) -> Frame:
    """The photograph's frame. It takes over the `known` pyramid if that holds the whole photograph."""
    if known and known(1).grey.shape == image.shape[:2]:
        return Frame(image, ignored, gain, known, 1)
    step = min(math.ceil(max(image.shape[:2]) / LARGEST), *image.shape[:2])
    return Frame(image, ignored, gain, levels.pyramid(levels.reduced_level(image, ignored, gain, step)), step)


def finer_scales(frame: Frame) -> list[float]:
    """The scales above the reduced copy's, up to full resolution."""
    return [frame.step * scale for scale in levels.scales_from(levels.STEP / frame.step)] if frame.step > 1 else []


def _corners(level: Level, side: int) -> Iterator[np.ndarray]:
    """The first row and column of the best window in each of the `CELLS`, which overlap if they must."""
    shape, starts, lengths = level.grey.shape, [], []
    for length, count in zip(shape, CELLS if shape[0] <= shape[1] else CELLS[::-1]):
        lengths.append(max(side, length // count))
        starts.append(np.linspace(0, length - lengths[-1], count).round().astype(int))
    for corner in itertools.product(*starts):
        best = windows.best_window(levels.cut(level, tuple(slice(a, a + n) for a, n in zip(corner, lengths))), side)
        yield np.add(corner, [part.start for part in best])


def spread(frame: Frame, scale: float, side: int) -> Iterator[tuple[Level, np.ndarray]]:
    """Each window of at most `side` pixels at `scale`, and its place from the centre there."""
    level, enlarged = frame.reduced(min(scale, 1)), max(scale, 1)
    side = min(int(side / enlarged), int(SHARE * min(level.grey.shape)))
    for corner in _corners(level, side):
        if scale <= 1:
            window = levels.cut(level, tuple(slice(a, a + side) for a in corner))
        else:
            box = tuple(slice(frame.step * a, frame.step * (a + side)) for a in corner)
            window = levels.shrink(levels.finest_part(*frame[:3], box), scale / frame.step)
        yield window, enlarged * (corner + (side - np.array(level.grey.shape)) / 2)
