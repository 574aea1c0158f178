"""Scenes and blurs for the tests. The blur is SciPy's, so that a flip or a shift in ours cannot cancel itself."""

import numpy as np
from scipy import signal
from skimage import data

from hqdeblur import kernels


def scene(height, width=None, colour=False, top=20, left=150):
    """A part of a public-domain photograph that no shipped model was trained on."""
    part = data.astronaut()[top : top + height, left : left + (width or height)] / np.float32(255)
    return part if colour else part.mean(2)


def shake(span, seed=0):
    return kernels.shake(np.random.default_rng(seed), span, softness=0.5)


def photograph(sharp, kernel, noise=0.0, impulses=0.0, seed=0):
    """The valid blur of `sharp`, clipped and rounded to 8 bits, and the part of `sharp` that it shows."""
    rng = np.random.default_rng(seed)
    blurred = signal.fftconvolve(sharp, kernel if sharp.ndim == 2 else kernel[..., None], "valid", (0, 1))
    blurred = blurred + noise * rng.standard_normal(blurred.shape)
    blurred = np.where(rng.random(blurred.shape) < impulses, rng.integers(0, 2, blurred.shape), blurred)
    shown = tuple(slice((k - 1) // 2, n - k // 2) for n, k in zip(sharp.shape, kernel.shape))
    return np.float32(np.round(blurred.clip(0, 1) * 255) / 255), sharp[shown]


def decibels(result, sharp):
    return -10 * np.log10(np.mean((np.asarray(result, "f8") - sharp) ** 2) + 1e-12)


def dense(operator, shape):
    """The matrix of a linear function on arrays of `shape`."""
    return np.stack([np.ravel(operator(unit.reshape(shape))) for unit in np.eye(np.prod(shape), dtype="f4")], 1)
