"""Measures of a kernel's form, and the last touches to it. All run on the host."""

import numpy as np
from scipy import fft, ndimage

from hqdeblur import kernels
from hqdeblur.blind import levels

THICKEST, SOFTEST = 0.55, 0.9  # deviations, in pixels: across a path of shake, and the most that is left in the result


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The normalised correlation of two slightly smoothed kernels at their best shift: 1 if they are the same."""
    first, second = (ndimage.gaussian_filter(np.pad(kernel, 2), 0.7) for kernel in (first, second))
    shape = [fft.next_fast_len(a + b - 1, real=True) for a, b in zip(first.shape, second.shape)]
    cross = fft.irfft2(fft.rfft2(first, shape) * fft.rfft2(second, shape).conj(), shape)
    return float(cross.max() / np.sqrt(np.sum(first**2) * np.sum(second**2)))


def pointedness(kernel: np.ndarray) -> float:
    """How like a kernel is to no blur at all."""
    return likeness(kernel, kernels.delta())


def smoothness(kernel: np.ndarray) -> float:
    """The share of a kernel's energy that a Gaussian blur of one pixel leaves."""
    return float(np.sum(ndimage.gaussian_filter(kernel, 1, mode="constant") ** 2) / np.sum(kernel**2))


def islands(land: np.ndarray) -> np.ndarray:
    """Numbers the parts of a mask from 1. Entries that touch at a corner are in one part."""
    return ndimage.label(land, np.ones((3,) * land.ndim))[0]


def island_masses(mass: np.ndarray, land: np.ndarray) -> np.ndarray:
    """At each entry, the sum of `mass` over its part of `land`, and 0 off it.

    >>> island_masses(np.array([1.0, 2, 9, 4]), np.array([True, True, False, True]))
    array([3., 3., 0., 4.])
    """
    labels = islands(land)
    return np.bincount(labels.ravel(), (mass * land).ravel())[labels]


def widths(blurs: list[np.ndarray], level: levels.Level) -> np.ndarray:
    """Each kernel's deviation along its longest axis, or less if the level has few edges that would show that."""
    slopes = np.reshape(np.gradient(level.grey[::2, ::2]), (2, -1))
    edges, variances = slopes @ slopes.T, []
    for kernel in blurs:
        places, weights = np.indices(kernel.shape).reshape(2, -1), np.maximum(kernel - 0.02 * kernel.max(), 0).ravel()
        spread = np.cov(places, aweights=weights, bias=True)
        variances.append(min(np.linalg.eigvalsh(spread)[-1], 2 * np.sum(spread * edges) / (np.trace(edges) + 1e-12)))
    return np.sqrt(np.maximum(variances, 0))


def without_lens(kernel: np.ndarray) -> np.ndarray:
    """The kernel, thinned by Richardson-Lucy if it is thicker than shake is. The rest is the scene's own softness."""
    kept = smoothness(kernel) ** 2
    thickness = kept / (1 - kept)  # the variance across a line that has this smoothness
    lens, thin = np.sqrt(np.clip(thickness - THICKEST**2, 0, SOFTEST**2)), kernel
    for _ in range(20):
        thin = thin * ndimage.gaussian_filter(kernel / (ndimage.gaussian_filter(thin, lens) + 1e-12), lens)
    return kernels.normalise(thin)


def framed(kernel: np.ndarray, size: int | None = None) -> np.ndarray:
    """The kernel, centred, on a frame of `size`, or on the smallest larger one that loses next to none of it."""
    whole = kernels.recentre(kernel)
    sides = range(size or 1, max(*whole.shape, size or 1) + 2, 2)
    side = next(side for side in sides if kernels.reframe(whole, (side, side)).sum() > 0.995)
    return levels.centred(whole, side).astype(np.float32)
