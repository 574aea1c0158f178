"""The canvas: a photograph on a larger periodic grid, with a mask of the pixels that were observed.

Photographs do not wrap round, but FFTs do. Every solver therefore treats the border as unobserved and solves for it.
NaNs and pixels that the user masks are the same case.
"""

import bisect
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
from jax import Array

from hqdeblur.core.arrays import AnyArray, Plane, Planes, Scalar, Spectrum, namespace, to_planes, to_power
from hqdeblur.core.operators import median_filter, transfer_function

# Canvas sides: fast FFT sizes, multiples of 8 for the networks, and few, so that a new image seldom compiles.
_OCTAVE = (480, 512, 576, 600, 640, 720, 768, 800, 864)
LADDER: tuple[int, ...] = (32, 64, 96, 128, 160, 192, 240, 256, 288, 320, 360, 384, 432, *_OCTAVE, 960, 1024, 1080)
LADDER += tuple(side << shift for shift in range(1, 20) for side in _OCTAVE if side << shift > 1080)
GUARD = 3  # unobserved pixels beyond the kernel's reach, which keep the priors from tying opposite edges together


class Canvas(NamedTuple):
    """One deconvolution problem, as every solver takes it.

    Attributes:
        blurred: (C, H, W) on the scale 0..1, with C = 1 or 3. Unobserved pixels hold a plausible filling.
        mask: (H, W), 1 where a pixel was observed and 0 elsewhere.
        otf: the kernel's transfer function on this grid.
        noise: the deviation of the noise in `blurred`.
    """

    blurred: Planes
    mask: Plane
    otf: Spectrum
    noise: Scalar


class Solution(NamedTuple):
    """A solver's answer on the whole canvas: the (C, H, W) sharp image, and its (H, W) trust in each pixel."""

    latent: Planes
    inliers: Plane


type Solver = Callable[[Any, Canvas], Solution]


def ladder(side: int) -> int:
    """The smallest canvas side that is at least `side`."""
    return LADDER[bisect.bisect_left(LADDER, side)]


def canvas_shape(image_shape: tuple[int, ...], kernel_shape: tuple[int, ...]) -> tuple[int, ...]:
    """The grid for an image and a kernel: room for everything that the observed pixels depend on."""
    return tuple(ladder(n + k + GUARD) for n, k in zip(image_shape[:2], kernel_shape))


def placement(image_shape: tuple[int, ...], shape: tuple[int, ...]) -> tuple[slice, ...]:
    """The rows and columns of a canvas of `shape` that the image takes up."""
    return tuple(slice((side - n) // 2, (side - n) // 2 + n) for n, side in zip(image_shape[:2], shape))


def fill_holes(planes: AnyArray, weight: AnyArray) -> AnyArray:
    """Fills the pixels of weight 0 from the nearest scale at which something was seen."""
    xp = namespace(planes, weight)
    height, width = weight.shape
    if height * width == 1:
        return planes * weight
    both = xp.pad(xp.concatenate([planes * weight, weight[None]]), [(0, 0), (0, height % 2), (0, width % 2)])
    both = both[:, ::2, ::2] + both[:, 1::2, ::2] + both[:, ::2, 1::2] + both[:, 1::2, 1::2]
    coarse = fill_holes(both[:-1] / xp.maximum(both[-1], 1), xp.minimum(both[-1], 1))
    return xp.where(weight > 0, planes, coarse.repeat(2, 1).repeat(2, 2)[:, :height, :width])


def observe(image: AnyArray, ignored: AnyArray | None = None) -> tuple[AnyArray, AnyArray]:
    """An image as (C, H, W) planes with its ignored and non-finite pixels filled in, and the mask of the others."""
    xp = namespace(image, ignored)
    planes = to_planes(image)
    seen = functools.reduce(xp.logical_and, xp.isfinite(planes)) & (True if ignored is None else ~ignored)
    mask = seen.astype(xp.float32)
    if xp is jnp or not seen.all():
        planes = fill_holes(xp.where(seen, planes, 0), mask)
    return planes, mask


def pad_to(planes: AnyArray, mask: AnyArray, shape: tuple[int, ...]) -> tuple[AnyArray, AnyArray]:
    """Planes and their mask at their `placement` on a grid of `shape`, with the edges extended."""
    xp = namespace(planes, mask)
    padding = [(part.start, side - part.stop) for part, side in zip(placement(mask.shape, shape), shape)]
    return xp.pad(planes, [(0, 0), *padding], "edge"), xp.pad(mask, padding)


def make_canvas(
    image: AnyArray,
    kernel: AnyArray,
    noise: AnyArray,
    *,
    ignored: AnyArray | None = None,
    gain: AnyArray = 1.0,
    gamma: float = 1.0,
    shape: tuple[int, ...] | None = None,
) -> Canvas:
    """Puts `(gain * image) ** gamma` on a canvas. `kernel` sums to 1, and `noise` is the deviation after the gain."""
    shape = shape or canvas_shape(image.shape, kernel.shape)
    planes, mask = observe(image, ignored)
    return Canvas(*pad_to(to_power(planes * gain, gamma), mask, shape), transfer_function(kernel, shape), noise)


def first_guess(blurred: Planes, mask: Plane) -> Array:
    """The blurred image less its impulses, extended over the border from the nearest pixel that was filtered."""
    latent = median_filter(blurred)
    for axis in (-1, -2):
        seen = mask.max(-3 - axis) > 0
        first, last = jnp.argmax(seen), len(seen) - 1 - jnp.argmax(seen[::-1])
        inset = jnp.minimum(1, (last - first) // 2)
        latent = jnp.take(latent, jnp.clip(jnp.arange(len(seen)), first + inset, last - inset), axis, mode="clip")
    return latent
