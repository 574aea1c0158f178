"""Finds out whether the camera rolled, which gives each part of the frame its own kernel, and if so how.

The variational estimator runs on a dozen windows at once. After each period their kernels are replaced by the nearest
ones that a single rigid motion could have made. That pools their evidence, as one kernel for all would.
"""

import itertools
import math
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
from scipy import fft, ndimage

from hqdeblur import kernels
from hqdeblur.blind import descent, learned, levels, motion, trial
from hqdeblur.blind.equations import about_origin
from hqdeblur.blind.frame import Frame, finer_scales, spread
from hqdeblur.blind.levels import Level
from hqdeblur.blind.motion import Motion
from hqdeblur.core import operators as op
from hqdeblur.tiling import Progress

SMALLEST = 320  # pixels a side: a smaller frame has no room for windows that differ
FIRST_SIDE, FIRST_SPAN = 168, 13.5  # on the first level, the frame's shorter side or else the blur is about this long
LEAST_SIDE = 100  # the least that this side may measure there
# (canvas side, kernel side, window side, angles)
GRIDS = ((160, 31, 112, 21), (288, 63, 208, 41))
FLATTENING = 0.6  # each level starts from the dwell to this power, since small windows wear faint tails away
LEAST_VARIATION = 0.02  # the share of the windows' kernels' energy that must vary over the frame ...
LEAST_ADVANTAGE, HOPEFUL = 3.0, 1.8  # ... and how many times better than one kernel the motion must explain them
SEEN, RESOLVED = 8, 16  # pixels of blur on a level, from which its variation and its advantage can end the search
RUNAWAY = 1.6  # a blur that ends this many times longer than on the first level has caught on the scene's own lines
LEAST_LEAD = 0.05  # on generated photographs, `lead` is at most 0.047 for shallow focus and at least 0.054 for roll
CHECKED, CHECK_CANVAS = 128, 160  # the sides of the windows on which that is measured, and of their canvas
CHECKED_SPAN = 20  # pixels: a longer blur is checked on a coarser level, since its ripples are too fine


class Stage(NamedTuple):
    """The motion that one level gives, and its `motion.misfits`."""

    motion: Motion
    uniform: float
    rolling: float


def _certainty(window: Level, side: int) -> np.ndarray:
    """How well a window shows each frequency of its kernel: a straight edge says nothing of blur along it."""
    slopes = np.gradient(window.grey) * ndimage.minimum_filter(window.mask * (window.clipped < 0.1), 5)
    auto = about_origin(fft.irfft2(op.power(fft.rfft2(slopes)).sum(0)), (side, side))
    taper = kernels.reframe(kernels.gaussian(5), (side, side))
    spectrum = np.maximum(fft.rfft2(fft.ifftshift(auto * taper / taper.max())).real, 0)
    spectrum += 1e-4 * spectrum.mean() + 1e-12
    return spectrum / np.sqrt(spectrum.mean())  # a window of more contrast counts for more, but not in proportion


def fit_level(frame: Frame, scale: float, scene: int, start: Motion, size: int) -> Stage:
    """The motion after one level, on which no kernel fills more than a square of side `size`."""
    canvas, room, side, count = next(grid for grid in GRIDS if grid[1] >= size)
    parts, centres = zip(*spread(frame, scale, side))
    places = np.array(centres)
    angles = np.linspace(-1, 1, count) * min(0.4 * room, size / 2) / np.hypot(*places.T).max()
    tomography = motion.tomography(places, angles, np.stack([_certainty(part, room + 1) for part in parts]))

    def begin(part: Level, place: np.ndarray) -> Generator[Any, Any, None]:
        problem = learned.Problem(levels.on_canvas(part, (canvas,) * 2), np.float32(size), np.int32(scene))
        first = levels.zoom(motion.kernel_at(start, place, scale), 1, room, emphasis=1).astype(np.float32)
        return descent.periods(descent.finishing_params(part), problem, first)

    def run(window: Generator[Any, Any, None], before: np.ndarray) -> np.ndarray:
        kernel = np.asarray(window.send(before))
        return np.pad(kernel if np.isfinite(kernel).all() else before, (0, 1))

    runs, fitted = list(map(begin, parts, places)), np.zeros((count, room + 1, room + 1), np.float32)
    rigid = np.stack([next(window) for window in runs])
    with ThreadPoolExecutor(2) as threads:
        for _ in range(learned.PERIODS):
            local = np.stack(list(threads.map(run, runs, rigid)))
            fitted = motion.fit_density(tomography, local, fitted)
            density = motion.density_of(fitted)
            rigid = kernels.normalise(motion.projections(tomography, density)[:, :room, :room] + 1e-12)
    return Stage(motion.from_density(density, angles, scale), *motion.misfits(tomography, local, fitted))


def stages(frame: Frame, scales: list[float], scene: int, start: Motion, bound: float) -> Iterator[Stage]:
    """One level after another, from coarse to fine, while the kernels have room."""
    shape = frame.reduced(1).grey.shape
    for scale in scales:
        needed = int(1.3 * motion.longest(start, shape, 0.94) * scale)
        if min(shape) * scale < LEAST_SIDE or needed > GRIDS[-1][1]:
            return
        room = next(grid[1] for grid in GRIDS if grid[1] >= 0.85 * needed)
        size = math.ceil(min(max(11, needed + 8), bound * scale + 4, room)) | 1
        flattened = start._replace(dwell=start.dwell**FLATTENING)
        stage = fit_level(frame, scale, scene, flattened, size)
        start = stage.motion
        yield stage


def lead(frame: Frame, found: Motion) -> float:
    """How much better the motion fits the frame's `trial.ripples` than a zoom of the same size would.

    Shallow focus can pass for a roll, but it blurs towards the centre as much as around it.
    """
    span, fits = motion.longest(found, frame.reduced(1).grey.shape, 0.94), []
    scale = min(found.scale, levels.scales_from(CHECKED_SPAN / span)[0])
    for window, place in spread(frame, scale, CHECKED):
        rivals = [motion.kernel_at(found, each, scale) for each in (place, motion.quarter_turn(place))]
        fits.append(trial.ripples(levels.on_canvas(window, (CHECK_CANVAS,) * 2), rivals)[:, 1])
    rolled, zoomed = np.mean(fits, 0)
    return float(rolled - zoomed)


def _hopeless(stage: Stage, span: float) -> bool:
    """Whether a level, on which the blur has this `span`, is fine enough to show a roll, and does not."""
    alike, unexplained = stage.uniform < LEAST_VARIATION, stage.uniform < HOPEFUL * stage.rolling
    return (span >= SEEN and alike) or (span >= RESOLVED and unexplained)


def _convincing(stage: Stage) -> bool:
    return stage.uniform >= max(LEAST_ADVANTAGE * stage.rolling, LEAST_VARIATION)


def find_motion(frame: Frame, kernel: np.ndarray, size: int | None, progress: Progress) -> Motion | None:
    """The motion, if the camera clearly rolled. `kernel` is the best single one, and `size` bounds the blur.

    The verdict is reached on the reduced copy. A roll is then followed on to full resolution, as far as it shows.
    """
    shape, bound, lengths = frame.reduced(1).grey.shape, (size or math.inf) / frame.step, []
    if min(shape) < SMALLEST:
        return None
    start, scene = motion.from_density(kernel[None], np.zeros(1), frame.step), levels.marks(frame.reduced(1))
    scales = levels.scales_from(min(FIRST_SIDE / min(shape), FIRST_SPAN / motion.longest(start, shape, 0.94)))
    progress("looking for roll", 0, len(scales))
    for stage in stages(frame, scales, scene, start, bound):
        lengths.append(motion.longest(stage.motion, shape, 0.94))
        progress("looking for roll", len(lengths), len(scales))
        if _hopeless(stage, lengths[-1] * stage.motion.scale):
            return None
    steady = lengths and lengths[-1] <= RUNAWAY * lengths[0]
    if not steady or not _convincing(stage) or lead(frame, stage.motion) < LEAST_LEAD:
        return None
    *_, last = stage, *itertools.takewhile(_convincing, stages(frame, finer_scales(frame), scene, stage.motion, bound))
    return last.motion._replace(scale=last.motion.scale / frame.step)
