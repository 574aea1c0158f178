"""Predicts, without the truth, how many dB deblurring with a kernel will gain.

The prediction chooses among candidate kernels, and keeps a bad one from being used. It is a linear model, fitted on
generated photographs, of what a sparse deconvolution with the kernel looks like and of how the kernel was reached.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage, signal

from hqdeblur import kernels
from hqdeblur.blind import levels, weighing, windows
from hqdeblur.blind.descent import Candidate
from hqdeblur.core import operators as op
from hqdeblur.core.arrays import AnyArray
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution

GRID = (360, 63)
ROUNDS, CG_STEPS = 10, 4
CONTRAST = 0.04


class JudgeParams(NamedTuple):
    """The mean, deviation and weight of each of `evidence`'s columns, and the gain that is expected at the means."""

    mean: AnyArray
    deviation: AnyArray
    weights: AnyArray
    offset: AnyArray


def predicted_gain(params: JudgeParams, features: AnyArray) -> AnyArray:
    """The gain in dB for each row of `evidence`."""
    return ((features - params.mean) / params.deviation).clip(-3, 3) @ params.weights + params.offset


@jax.jit
def _trial(level: levels.Level, kernel: Array, margin: Array) -> Array:
    """Logarithms of statistics of a sparse deconvolution. Leftover blur and ringing both make it less sparse."""
    shape, usable = level.mask.shape, level.mask * (level.clipped < 0.1)
    counted = weighing.local_minimum(level.mask, margin) * (weighing.local_minimum(1 - level.clipped, margin) + 0.05)
    slopes, seen = levels.observed_gradients(level)
    gain = CONTRAST / (jnp.sqrt(jnp.sum(seen * counted * slopes**2) / (counted.sum() + 1)) + 1e-4)
    blurred, noise, laplacian = gain * level.grey, 0.006**2 + (gain * level.noise) ** 2, op.gradient_power(shape)
    otf = op.transfer_function(kernel, shape) * jnp.exp(-0.08 * laplacian)

    def round_(state: tuple[Array, Array], caution: Array) -> tuple[tuple[Array, Array], None]:
        latent, residual = state
        stiffness = noise / (op.sum_planes(op.gradient(latent) ** 2) / 2 + 3e-5 + 0.04 * caution)
        prior = Quadratic(lambda image: op.gradient_adjoint(stiffness * op.gradient(image)), 1000 * noise * laplacian)
        weight = usable / (1 + 0.1 * residual**2 / (noise * (1 + 30 * caution)))
        return weighted_deconvolution(blurred, otf, weight, prior, latent, CG_STEPS), None

    latent, residual = jax.lax.scan(round_, (blurred, jnp.zeros(shape)), 0.4 ** jnp.arange(ROUNDS))[0]
    energy, misfit = op.sum_planes(op.gradient(latent) ** 2) / 2, usable * residual**2 / noise
    darker = jax.nn.relu(weighing.local_minimum(blurred, 4 * margin) - latent)
    flat = 1 / (jax.nn.relu(weighing.smooth(op.sum_planes((gain * slopes) ** 2), margin / 3)) + 4 * noise + 1e-4)
    spectrum = op.power(jnp.fft.rfft2(op.gradient(latent) * counted))
    spectrum = op.sum_planes(spectrum) / (spectrum.mean() + 1e-12)
    terms = [energy, jnp.sqrt(energy), energy**0.25, jnp.log1p(misfit), misfit, darker + 1e-4, flat * jnp.sqrt(energy)]
    means = jnp.stack([jnp.sum(counted * term) / (counted.sum() + 1) for term in terms])
    return jnp.log(jnp.concatenate([means, jnp.stack([jnp.mean(spectrum**2), jnp.sqrt(noise)])]) + 1e-6)


def likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The normalised correlation of two slightly smoothed kernels at their best shift: 1 if they are the same."""
    first, second = (ndimage.gaussian_filter(np.pad(kernel, 2), 0.7) for kernel in (first, second))
    return float(signal.correlate(first, second, method="fft").max() / np.sqrt(np.sum(first**2) * np.sum(second**2)))


def _form(kernel: np.ndarray) -> list[float]:
    """How concentrated, long, connected and smooth a kernel is."""
    labels = ndimage.label(kernel > 0.03 * kernel.max(), np.ones((3, 3)))[0]
    connected = np.bincount(labels.ravel(), kernel.ravel())[1:].max()
    smoothness = np.sum(ndimage.gaussian_filter(kernel, 1) ** 2) / np.sum(kernel**2)
    return [np.log(np.sum(kernel**2)), np.log(max(kernels.extent(kernel, 0.9)) + 1), connected, smoothness]


def rivals(candidate: Candidate, candidates: Sequence[Candidate]) -> list[float]:
    """How much longer a kernel is than the shortest candidate, and how like it is to the light streaks, if any."""
    lengths = [np.log(max(kernels.extent(each.kernel, 0.9)) + 1) for each in (candidate, *candidates)]
    streaks = [each.kernel for each in candidates if each.trail is not None and each is not candidate]
    return [lengths[0] - min(lengths), likeness(candidate.kernel, streaks[0]) - 0.7 if streaks else 0.0]


def evidence(level: levels.Level, candidates: Sequence[Candidate]) -> np.ndarray:
    """A row of features for each candidate, all at the scale of `level` and measured on one window of it."""
    span = min(GRID[1], max(max(kernels.extent(candidate.kernel)) for candidate in candidates) + 4)
    window = windows.frame(level, span, [GRID], GRID[0])[0]
    trials = [kernels.delta(), *(candidate.kernel for candidate in candidates)]
    margin = np.float32(min(span / 2 + 2, min(level.mask.shape) / 4))
    untouched, *results = (np.asarray(_trial(window, levels.zoom(k, 1, GRID[1]), margin)) for k in trials)
    setting = [untouched[1] - untouched[0] / 2, untouched[-1], np.log(window.clipped.sum() / window.mask.sum() + 1e-3)]
    rows = []
    for candidate, result in zip(candidates, results):
        kernel, change = candidate.kernel, (result - untouched)[:-1]
        others = [likeness(kernel, other.kernel) for other in candidates if other is not candidate]
        agreement = np.log(1.01 - np.array([likeness(kernel, candidate.earlier), max(others, default=0.9)]))
        sparsity = [change[1] - change[0] / 2, change[2] - change[1] / 2]
        trial = [change[0], *sparsity, *change[3:]]
        history = [*agreement, *np.log(candidate.doubts)]
        rows.append(
            [*trial, *_form(kernel), *history, *setting, candidate.trail is not None, *rivals(candidate, candidates)]
        )
    return np.nan_to_num(np.array(rows, np.float32))
