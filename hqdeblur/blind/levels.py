"""The levels of the pyramid: the photograph at one scale on a canvas, and the kernel carried between scales."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import numpy as np
from PIL import Image
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.core.arrays import AnyArray, Plane, Scalar, namespace, to_unit
from hqdeblur.core.canvas import observe, placement
from hqdeblur.core.layers import log_rms
from hqdeblur.core.noise import noise_level
from hqdeblur.core.operators import gradient

STEP = math.sqrt(2)  # between scales, as in Fergus et al. 2006
COARSEST_BLUR = 5  # pixels that the largest blur looked for spans at the first level
CLIPPED = 0.98
PLAIN, LIGHTS, INK = range(3)  # what a scene is taken to be: any; bright points on a dark ground; the reverse


class Level(NamedTuple):
    """What an estimator sees of a photograph at one scale.

    Attributes:
        grey: the mean of the channels, with impulses and holes filled in.
        peak: each pixel's brightest channel, which tells where lights are.
        clipped: the share of each pixel that was clipped at full resolution.
        mask: 1 where a pixel was observed.
        noise: the deviation of the noise in `grey`.
        scale: of this level, from 1 at full resolution.
    """

    grey: Plane
    peak: Plane
    clipped: Plane
    mask: Plane
    noise: Scalar
    scale: Scalar


type Pyramid = Callable[[float], Level]


def without_impulses(plane: AnyArray) -> AnyArray:
    """Replaces pixels that stand far outside their neighbours. A thin line has two neighbours like it, and is kept."""
    xp = namespace(plane)
    height, width = plane.shape
    padded = xp.pad(plane, 1, "reflect")
    first, second, *others = (padded[i : i + height, j : j + width] for i in range(3) for j in range(3) if i * j != 1)
    highest, high = xp.maximum(first, second), xp.minimum(first, second)  # the top two, and the bottom two
    lowest, low = high, highest
    for other in others:
        highest, high = xp.maximum(highest, other), xp.maximum(high, xp.minimum(highest, other))
        lowest, low = xp.minimum(lowest, other), xp.minimum(low, xp.maximum(lowest, other))
    middle = (high + low) / 2
    return xp.where(abs(plane - middle) > 1.7 * (high - low) + 0.02, middle, plane)


def finest_level(image: AnyArray, ignored: AnyArray | None = None, gain: AnyArray = 1.0) -> Level:
    """`gain * image` at full resolution, not yet on a canvas."""
    xp = namespace(image, ignored)
    planes, mask = observe(image, ignored)
    planes = xp.stack([without_impulses(xp.clip(plane * gain, 0, 1)) for plane in planes])
    grey, peak = planes.mean(0), planes.max(0)
    return Level(grey, peak, (peak > CLIPPED).astype(np.float32), mask, noise_level(grey, mask == 0), xp.float32(1))


def finest_part(image: np.ndarray, ignored: np.ndarray | None, gain: float, part: tuple[slice, ...]) -> Level:
    """The `finest_level` of some rows and columns of the image."""
    return finest_level(image[part], None if ignored is None else ignored[part], gain)


def reduced_level(image: np.ndarray, ignored: np.ndarray | None, gain: float, step: int) -> Level:
    """The `finest_level` of the image, once squares of `step` pixels are averaged."""
    height, width = (side - side % step for side in image.shape[:2])
    parts = [np.s_[row:height:step, column:width:step] for row, column in np.ndindex(step, step)]
    reduced = functools.reduce(np.add, (to_unit(image[part]) / len(parts) for part in parts))
    return finest_level(reduced, None if ignored is None else np.any([ignored[part] for part in parts], 0), gain)


def marks(level: Level) -> int:
    """`INK` if the detail is mostly dark marks on a light ground, or else `LIGHTS`."""
    grey = level.grey[::2, ::2]
    detail = grey - ndimage.uniform_filter(grey, 21)
    return INK if np.mean(detail**2 * detail) < -(detail.std() ** 3) else LIGHTS


def scales_from(coarsest: float) -> list[float]:
    """The pyramid's scales, from the one nearest to `coarsest` up to 1, exactly as a `Level` holds them."""
    return [float(np.float32(STEP**level)) for level in range(min(0, round(math.log(coarsest, STEP))), 1)]


def scales(size: float) -> list[float]:
    """The scales for blurs of up to `size` pixels."""
    return scales_from(COARSEST_BLUR / size)


def resize(plane: AnyArray, scale: float) -> AnyArray:
    """Lanczos resampling by exactly `scale` on both axes."""
    height, width = (max(1, int(side * scale)) for side in plane.shape)
    if namespace(plane) is np:
        box = (0, 0, min(width / scale, plane.shape[1]), min(height / scale, plane.shape[0]))
        return np.asarray(Image.fromarray(plane).resize((width, height), Image.Resampling.LANCZOS, box))
    factors = jax.numpy.full(2, scale)
    return jax.image.scale_and_translate(plane, (height, width), (0, 1), factors, 0 * factors, "lanczos3")


def shrink(finest: Level, scale: float) -> Level:
    """The level at `scale` of the finest one."""
    if scale == 1:
        return finest
    grey, peak, clipped, mask = (resize(plane, scale) for plane in finest[:4])
    noise = finest.noise * np.float32(scale)
    return Level(grey, peak, clipped.clip(0, 1), (mask > 0.5).astype(np.float32), noise, np.float32(scale))


def pyramid(finest: Level) -> Pyramid:
    """Gives the level at any scale, and makes each only once."""
    return functools.cache(functools.partial(shrink, finest))


def cut(level: Level, window: tuple[slice, ...]) -> Level:
    """A part of a level."""
    return Level._make([*(plane[window] for plane in level[:4]), *level[4:]])


def on_canvas(level: Level, shape: tuple[int, ...]) -> Level:
    """The level on a periodic grid of `shape`, with a border that fades to its mean."""
    xp = namespace(level.grey)
    padding = [(part.start, side - part.stop) for part, side in zip(placement(level.grey.shape, shape), shape)]
    mean = level.grey.mean()
    grey = xp.pad(level.grey - mean, padding, "linear_ramp") + mean
    return Level._make([grey, *(xp.pad(plane, padding) for plane in level[1:4]), *level[4:]])


def observed_gradients(level: Level) -> tuple[jax.Array, jax.Array]:
    """A level's (2, H, W) gradients, and 1 on those whose two pixels were both observed."""
    return gradient(level.grey), jax.numpy.stack([level.mask * jax.numpy.roll(level.mask, -1, axis) for axis in (0, 1)])


def contrast(level: Level, weight: AnyArray) -> jax.Array:
    """The root-mean-square gradient of a level, where `weight` says."""
    slopes, seen = observed_gradients(level)
    return 1.25 * jax.numpy.exp(log_rms(slopes, seen * (weight + 1e-3))) + 1e-4


def first_kernel() -> np.ndarray:
    """Where the coarsest level starts: a little blur in every direction."""
    return np.outer([1, 2, 1], [1, 2, 1]).astype(np.float32) / 16


def zoom(kernel: AnyArray, factor: float, side: int, emphasis: float = 0.4) -> AnyArray:
    """The kernel enlarged by `factor` on a square frame, with the centroid of `kernel ** emphasis` at the centre.

    An emphasis below 1 centres the kernel's extent more than its mass, which leaves a faint tail room to grow.
    Shifts are by whole pixels, so a factor of 1 blurs nothing.
    """
    xp = namespace(kernel)
    mass = kernels.normalise(xp.maximum(kernel - 0.01 * (1 - emphasis) * kernel.max(), 0) ** emphasis)
    matrices = []
    for axis, middle in enumerate(kernels.centre(kernel.shape)):
        old = xp.arange(kernel.shape[axis], dtype=xp.float32) - middle
        new = xp.arange(side, dtype=xp.float32) - side // 2 + xp.round(factor * (mass.sum(1 - axis) * old).sum())
        matrices.append(xp.maximum(0, 1 - abs(old * factor - new[:, None]) / max(factor, 1)))
    with jax.default_matmul_precision("highest"):
        return kernels.normalise(matrices[0] @ kernel @ matrices[1].T + 1e-20 * kernels.delta((side, side)))


def centred(kernel: AnyArray, side: int) -> AnyArray:
    """The kernel on a square frame with its centroid on the centre, also when the frame cuts some of it off."""
    return zoom(zoom(kernel, 1, side, emphasis=1), 1, side, emphasis=1)
