"""Scores of a restored image against the truth, both on the scale 0..1."""

import itertools

import numpy as np
from scipy import signal

from hqdeblur.core.arrays import AnyArray, namespace


def psnr(result: AnyArray, sharp: AnyArray, weight: AnyArray | None = None) -> AnyArray:
    """Peak signal-to-noise ratio in dB, over the pixels of `weight`. It is differentiable, and at most 120.

    >>> round(float(psnr(np.full((4, 4), 0.6), np.full((4, 4), 0.5))), 3)
    20.0
    """
    xp = namespace(result, sharp, weight)
    error = (result - sharp) ** 2
    mean = error.mean() if weight is None else (weight * error).sum() / xp.broadcast_to(weight, error.shape).sum()
    return -10 * xp.log10(mean + 1e-12)


def aligned_psnr(result: np.ndarray, sharp: np.ndarray, reach: int = 12, border: int = 15) -> float:
    """`psnr` inside a border, at the best shift of up to `reach` pixels, to a quarter pixel (as in Levin et al. 2009).

    A blind result is defined only up to a shift, which the kernel can take up.
    """
    result, edge = np.atleast_3d(np.clip(result, 0, 1)).astype(np.float64), max(border, reach + 1)
    truth = np.atleast_3d(sharp)[edge:-edge, edge:-edge]
    window = result[edge - reach : reach - edge, edge - reach : reach - edge]
    energy = signal.correlate(window**2, np.ones_like(truth), "valid", "fft")
    error = (energy - 2 * signal.correlate(window, truth, "valid", "fft"))[..., 0]
    whole = reach - np.array(np.unravel_index(error.argmin(), error.shape))
    shifts = (whole + fine for fine in itertools.product(np.arange(-0.75, 0.8, 0.25), repeat=2))
    return max(float(psnr(_shifted(result, shift)[edge:-edge, edge:-edge], truth)) for shift in shifts)


def _shifted(image: np.ndarray, shift: np.ndarray) -> np.ndarray:
    for axis, (whole, part) in enumerate(zip(*np.divmod(shift, 1))):
        image = (1 - part) * np.roll(image, int(whole), axis) + part * np.roll(image, int(whole) + 1, axis)
    return image
