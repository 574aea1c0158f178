"""Finds out whether the camera rolled, which gives each part of the frame its own kernel, and if so how.

The variational estimator runs on a dozen windows at once. After each period their kernels are replaced by the nearest
ones that a single rigid motion could have made. That pools their evidence, as one kernel for all would.
"""

import functools
import itertools
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from hqdeblur import kernels
from hqdeblur.blind import learned, levels, motion, trial, windows
from hqdeblur.blind.equations import about_origin
from hqdeblur.blind.levels import Level
from hqdeblur.blind.motion import Motion
from hqdeblur.core import operators as op
from hqdeblur.core.arrays import to_unit
from hqdeblur.tiling import Progress
from hqdeblur.weights import shipped

SMALLEST = 320  # pixels a side: a smaller frame has no room for windows that differ
LARGEST = 2048  # a larger frame is first reduced by a whole factor
FIRST_SIDE, FIRST_SPAN = 200, 16  # the most that the frame's shorter side, and the blur, measure on the first level
LEAST_SIDE = 100  # the least that this side may measure there
CELLS = (3, 4)  # along the shorter side and the longer: each has one window
# (canvas side, kernel side, window side, angles)
GRIDS = ((160, 31, 112, 21), (288, 63, 208, 41))
FLATTENING = 0.6  # each level starts from the dwell to this power, since small windows wear faint tails away
SHARE = 0.4  # of the shorter side, the most that a window takes
# On successive levels, how many times better than one kernel the motion must explain the windows' own kernels ...
ADVANTAGES = (1.35, 1.65, 2.4, 3.0)
LEAST_VARIATION = 0.02  # ... and the share of their energy that must vary over the frame
LEAST_LEAD = 0.045  # on generated photographs, `lead` is under 0.035 for shallow focus and over 0.055 for roll
CHECKED, CHECK_CANVAS = 128, 160  # the sides of the windows on which that is measured, and of their canvas


class Stage(NamedTuple):
    """The motion that one level gives, and its `motion.misfits`."""

    motion: Motion
    uniform: float
    rolling: float


def _whole_frame(image: np.ndarray, ignored: np.ndarray | None, gain: float, step: int) -> Level:
    """The finest level of the image, reduced by averaging squares of `step` pixels."""
    if step > 1:
        height, width = (side - side % step for side in image.shape[:2])
        parts = [np.s_[row:height:step, column:width:step] for row, column in np.ndindex(step, step)]
        image = functools.reduce(np.add, (to_unit(image[part]) / len(parts) for part in parts))
        ignored = None if ignored is None else np.any([ignored[part] for part in parts], 0)
    return levels.finest_level(image, ignored, gain)


def _windows(level: Level, side: int) -> Iterator[tuple[Level, np.ndarray]]:
    """The best window in each of the `CELLS`, which overlap if they must, and its place from the frame's centre."""
    shape, starts, lengths = level.grey.shape, [], []
    side = min(side, int(SHARE * min(shape)))
    for length, count in zip(shape, CELLS if shape[0] <= shape[1] else CELLS[::-1]):
        lengths.append(max(side, length // count))
        starts.append(np.linspace(0, length - lengths[-1], count).round().astype(int))
    for corner in itertools.product(*starts):
        best = windows.best_window(levels.cut(level, tuple(slice(a, a + n) for a, n in zip(corner, lengths))), side)
        first = np.add(corner, [part.start for part in best])
        yield levels.cut(level, tuple(slice(a, a + side) for a in first)), first + (side - np.array(shape)) / 2


def _certainty(window: Level, side: int) -> np.ndarray:
    """How well a window shows each frequency of its kernel: a straight edge says nothing of blur along it."""
    slopes = np.gradient(window.grey) * ndimage.minimum_filter(window.mask * (window.clipped < 0.1), 5)
    auto = about_origin(fft.irfft2(op.power(fft.rfft2(slopes)).sum(0)), (side, side))
    taper = kernels.reframe(kernels.gaussian(5), (side, side))
    spectrum = np.maximum(fft.rfft2(fft.ifftshift(auto * taper / taper.max())).real, 0)
    spectrum += 1e-4 * spectrum.mean() + 1e-12
    return spectrum / np.sqrt(spectrum.mean())  # a window of more contrast counts for more, but not in proportion


def fit_level(level: Level, scene: int, start: Motion, size: int) -> Stage:
    """The motion after one level, on which no kernel fills more than a square of side `size`."""
    canvas, room, side, count = next(grid for grid in GRIDS if grid[1] >= size)
    parts, centres = zip(*_windows(level, side))
    scale, places = float(level.scale), np.array(centres)
    angles = np.linspace(-1, 1, count) * min(0.4 * room, size / 2) / np.hypot(*places.T).max()
    tomography = motion.tomography(places, angles, np.stack([_certainty(part, room + 1) for part in parts]))

    problems = [
        learned.Problem(levels.on_canvas(part, (canvas,) * 2), np.float32(size), np.int32(scene)) for part in parts
    ]
    prepared = [learned.prepare(problem) for problem in problems]
    firsts = (levels.zoom(motion.kernel_at(start, place, scale), 1, room, emphasis=1) for place in places)
    states = [learned.start(each[0], first.astype(np.float32)) for each, first in zip(prepared, firsts)]
    params = shipped("finisher" if scale == 1 else "estimator")
    fitted = np.zeros((count, room + 1, room + 1), np.float32)

    def run(period: np.int32, index: int) -> np.ndarray:
        before = states[index].kernel
        states[index] = learned.run_period(params, problems[index], prepared[index], states[index], period)
        kernel = np.asarray(states[index].kernel)
        return np.pad(kernel if np.isfinite(kernel).all() else before, (0, 1))

    with ThreadPoolExecutor(2) as threads:
        for period in np.arange(learned.PERIODS, dtype=np.int32):
            local = np.stack(list(threads.map(functools.partial(run, period), range(len(states)))))
            fitted = motion.fit_density(tomography, local, fitted)
            density = motion.density_of(fitted)
            rigid = kernels.normalise(motion.projections(tomography, density)[:, :room, :room] + 1e-12)
            states = [state._replace(kernel=kernel) for state, kernel in zip(states, rigid)]
    return Stage(motion.from_density(density, angles, scale), *motion.misfits(tomography, local, fitted))


def stages(finest: Level, start: Motion, bound: float) -> Iterator[Stage]:
    """One level after another, from coarse to fine, while the kernels have room."""
    shape, scene = finest.grey.shape, levels.marks(finest)
    first = min(1, FIRST_SIDE / min(shape), FIRST_SPAN / motion.longest(start, shape, 0.94))
    for scale in levels.STEP ** np.arange(math.floor(math.log(first, levels.STEP)), 1):
        needed = int(1.3 * motion.longest(start, shape, 0.94) * scale)
        if min(shape) * scale < LEAST_SIDE or needed > GRIDS[-1][1]:
            return
        room = next(grid[1] for grid in GRIDS if grid[1] >= 0.85 * needed)
        size = math.ceil(min(max(11, needed + 8), bound * scale + 4, room)) | 1
        flattened = start._replace(dwell=start.dwell**FLATTENING)
        stage = fit_level(levels.shrink(finest, scale), scene, flattened, size)
        start = stage.motion
        yield stage


def lead(level: Level, found: Motion) -> float:
    """How much better the motion fits the level's `trial.ripples` than a zoom of the same size would.

    Shallow focus can pass for a roll, but it blurs towards the centre as much as around it.
    """
    fits = []
    for window, place in _windows(level, CHECKED):
        rivals = [motion.kernel_at(found, each, found.scale) for each in (place, place[::-1] * (1, -1))]
        fits.append(trial.ripples(levels.on_canvas(window, (CHECK_CANVAS,) * 2), rivals)[:, 1])
    rolled, zoomed = np.mean(fits, 0)
    return float(rolled - zoomed)


def find_motion(
    image: np.ndarray, ignored: np.ndarray | None, gain: float, kernel: np.ndarray, size: int | None, progress: Progress
) -> Motion | None:
    """The motion, if the camera clearly rolled. `kernel` is the best single one, and `size` bounds the blur."""
    step = math.ceil(max(image.shape[:2]) / LARGEST)
    if min(image.shape[:2]) // step < SMALLEST or size == 1:
        return None
    finest, start = _whole_frame(image, ignored, gain, step), motion.from_density(kernel[None], np.zeros(1), step)
    stage = None
    progress("looking for roll", 0, len(ADVANTAGES))
    for index, stage in enumerate(stages(finest, start, (size or math.inf) / step)):
        progress("looking for roll", index + 1, max(index + 1, len(ADVANTAGES)))
        if stage.uniform < ADVANTAGES[min(index, len(ADVANTAGES) - 1)] * stage.rolling:
            return None
    if stage is None or stage.uniform < max(ADVANTAGES[-1] * stage.rolling, LEAST_VARIATION):
        return None
    found = stage.motion
    if lead(levels.shrink(finest, found.scale), found) < LEAST_LEAD:
        return None
    return found._replace(scale=found.scale / step)
