"""The last correction of a kernel, from what the default solver makes of a window with it.

The solver knows photographs better than the variational loop does, but its image leans toward the kernel that it was
given, so a kernel that is simply refitted to that image is worse. Here several refits are only advice: a small network
reads them beside the kernel's own form, and decides what to change.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur import kernels
from hqdeblur.blind import forms
from hqdeblur.blind.equations import filter_kernel, kernel_equations, lag_shape
from hqdeblur.blind.levels import Level
from hqdeblur.core import operators as op
from hqdeblur.core.canvas import Canvas, Solution
from hqdeblur.core.layers import conv, mix, random_weights
from hqdeblur.solvers.learned import solve_fast
from hqdeblur.weights import shipped

LARGEST = 63  # the side of the largest frame that is corrected: the network has seen no longer kernels
STRENGTHS = (0, 1, 4, 16)  # of the edges that each refit keeps, in units of the mean energy of a gradient
DAMPINGS = (0.05, 1.0)  # of each refit, against a Hessian with a diagonal of 1
PLANES, FACTS = 2 + len(STRENGTHS) * len(DAMPINGS), 4 + len(STRENGTHS)
BLOCKS = 3


class PolisherParams(NamedTuple):
    """The network's first and last layers, and the stacks of its residual blocks' layers."""

    enter: Array
    first: Array
    second: Array
    film: Array
    leave: Array


class Advice(NamedTuple):
    """The network's input: (S, S, `PLANES`) planes on the kernel's frame, and `FACTS` numbers."""

    planes: Array
    facts: Array


def init_params(key: Array, width: int = 20) -> PolisherParams:
    """Weights that hardly change a kernel."""
    keys = jax.random.split(key, 5)

    def stack(key: Array, *shape: float) -> Array:
        return jax.vmap(lambda key: random_weights(key, *shape))(jax.random.split(key, BLOCKS))  # type: ignore[arg-type]

    return PolisherParams(
        random_weights(keys[0], 9 * PLANES, width),
        stack(keys[1], 9 * width, width, 1.4),
        stack(keys[2], 9 * width, width, 0.4),
        stack(keys[3], FACTS, 2 * width, 0.2),
        random_weights(keys[4], width, 2, 0.02),
    )


def _tapered(hessian: Array) -> Array:
    """The eigenvalues once far lags are faded out. Cut off, those give negative ones, and stripes in a refit."""
    rows, columns = np.ix_(*2 * [np.fft.fftfreq(len(hessian), 1 / len(hessian)).astype(np.float32)])
    return jax.nn.relu(jnp.fft.rfft2(jnp.fft.irfft2(hessian) * np.exp(-(rows**2 + columns**2) / 200)).real)


@jax.jit
def advise(level: Level, kernel: Array, solution: Solution) -> Advice:
    """The steps that least squares would take from `kernel`, given the solution's edges of each of the `STRENGTHS`."""
    shape, lags, unit = level.mask.shape, lag_shape(kernel.shape), jnp.sum(kernel**2)
    otf, latent = op.transfer_function(kernel, shape), solution.latent[0]
    trust = solution.inliers * level.mask * (level.clipped < 0.1)
    pairs = jnp.stack([jnp.minimum(trust, jnp.roll(trust, -1, axis)) for axis in (0, 1)])
    shown = op.gradient(jnp.minimum(latent, 1)) * jnp.sqrt(jax.nn.relu(op.correlate(trust, otf)) + 1e-4)
    energy = op.sum_planes(shown**2)
    odds = (energy / (energy.mean() + 1e-9)) ** 2 + 1e-9

    def refit(strength: Array) -> tuple[Array, Array]:
        kept = jnp.where(latent > 1, 1, odds / (odds + strength**2))
        residual = pairs * (op.gradient(level.grey) - op.convolve(kept * op.gradient(latent), otf))
        busy = jax.nn.relu(op.smooth(op.sum_planes(residual**2), 3.0))  # a ghost shows best where all else is flat
        weight = 1.3 / (0.3 + busy / (busy.mean() + 1e-12))
        edges = jnp.fft.rfft2(kept * shown)
        fit = kernel_equations(edges, jnp.fft.rfft2(weight * residual), edges, shape, kernel.shape)
        hessian, soft = _tapered(fit.hessian / fit.diagonal), op.gaussian_spectrum(0.5, lags)
        steps = jnp.stack([filter_kernel(fit.pull / fit.diagonal, soft / (hessian + each)) for each in DAMPINGS])
        return steps - jnp.sum(steps * kernel, (1, 2), keepdims=True) / unit * kernel, fit.error / fit.diagonal

    steps, errors = jax.lax.map(refit, jnp.array(STRENGTHS, jnp.float32))
    planes = jnp.concatenate([jnp.stack([3 * kernel, 30 * kernel]), 10 * steps.reshape(-1, *kernel.shape)])
    facts = [
        jnp.log(level.noise) + 6,
        1.5 * jnp.log(unit) + 6,
        jnp.log(level.clipped.sum() / (level.mask.sum() + 1) + 1e-3) / 2 + 2.3,
        jnp.float32(1),
        *jnp.log(errors / unit + 1e-4) + 2.5,
    ]
    return Advice(jnp.arcsinh(planes / unit).transpose(1, 2, 0), jnp.stack(facts).clip(-3, 3))


def solve_window(level: Level, kernel: np.ndarray) -> Solution:
    """What `fast` makes of a level that is on its canvas."""
    otf = op.transfer_function(kernel, level.mask.shape)
    return solve_fast(shipped("learned"), Canvas(level.grey[None], level.mask, otf, level.noise))


@jax.jit
def correct(params: PolisherParams, kernel: Array, advice: Advice) -> Array:
    """The kernel, with each entry scaled and moved as the network says."""
    features = conv(advice.planes, params.enter)
    for first, second, film in zip(params.first, params.second, params.film):
        gain, bias = jnp.split(advice.facts @ film, 2)
        features += conv(jax.nn.relu(conv(features, first) * (1 + gain) + bias), second)
    factor, shift = mix(features, params.leave).transpose(2, 0, 1)
    changed = kernel * (1 + 0.1 * factor) + 0.03 * jnp.sum(kernel**2) * shift
    return kernels.normalise(jax.nn.relu(changed) + 1e-4 * kernel)


def polish(level: Level, kernel: np.ndarray) -> np.ndarray:
    """A finished kernel of the finest level, corrected by the shipped network unless its frame is over `LARGEST`."""
    if len(kernel) > LARGEST:
        return kernel
    corrected = correct(shipped("polisher"), kernel, advise(level, kernel, solve_window(level, kernel)))
    return forms.no_thicker(np.asarray(corrected), kernel)  # too thick a kernel oversharpens
