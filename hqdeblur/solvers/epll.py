"""Expected patch log likelihood (Zoran and Weiss 2011): a Gaussian mixture over 8x8 patches as the prior.

Half-quadratic splitting alternates Wiener filtering of each patch, under its likeliest component, with a linear solve.
As in Parameswaran et al. 2019, each round takes a sparse grid of patches, and the grid moves between rounds.
"""

import itertools
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.outliers import total_noise
from hqdeblur.solvers import cascade

PATCH, STRIDE = 8, 4
ROUNDS, CG_STEPS = 12, 4


class EPLLParams(NamedTuple):
    """A mixture of M zero-mean Gaussians over patches less their mean, and the schedule that uses it.

    Attributes:
        log_weights: (M,).
        variances: (M, 64), the eigenvalues of each covariance.
        axes: (M, 64, 64), its eigenvectors, in columns.
        strength: (), the prior's weight against the data's.
        first_sigma: (), the deviation that the patches are denoised for in the first round ...
        last_sigma: (), ... and in the last one at 1% noise ...
        exponent: (), ... and the power of the noise that the latter grows with.
    """

    log_weights: Array
    variances: Array
    axes: Array
    strength: Array
    first_sigma: Array
    last_sigma: Array
    exponent: Array


def log_likelihoods(params: EPLLParams, patches: Array, noise_variance: Array | float) -> Array:
    """(N, M): the log of each component's weight times its density at each noisy patch, up to a constant."""
    variances = params.variances + noise_variance
    precisions = (params.axes / variances[:, None]) @ params.axes.swapaxes(1, 2)
    distances = jax.lax.map(lambda precision: jnp.sum((patches @ precision) * patches, 1), precisions)
    return params.log_weights - (jnp.log(variances).sum(1) + distances.T) / 2


def denoise(params: EPLLParams, image: Array, sigma: Array, turn: Array | int = 0) -> Array:
    """The mean of the Wiener-filtered patches over each pixel. `turn` moves the grid of patches."""
    channels, height, width = image.shape
    blocks = (channels, height // PATCH, PATCH, width // PATCH, PATCH)
    offsets = np.array(list(itertools.product(range(0, PATCH, STRIDE), repeat=2)))
    filters = (params.axes * (params.variances / (params.variances + sigma**2))[:, None]) @ params.axes.swapaxes(1, 2)

    def add_tiling(total: Array, offset: Array) -> tuple[Array, None]:
        patches = jnp.roll(image, offset, (1, 2)).reshape(blocks).swapaxes(2, 3).reshape(-1, PATCH**2)
        mean = patches.mean(1, keepdims=True)
        likeliest = log_likelihoods(params, patches - mean, sigma**2).argmax(1)
        clean = jax.lax.map(lambda pair: filters[pair[0]] @ pair[1], (likeliest, patches - mean), batch_size=100) + mean
        clean = clean.reshape(*blocks[:2], -1, PATCH, PATCH).swapaxes(2, 3).reshape(image.shape)
        return total + jnp.roll(clean, -offset, (1, 2)), None

    moved = offsets + jnp.stack([turn + turn // STRIDE, 3 * turn + turn // 2]) % STRIDE
    with jax.default_matmul_precision("highest"):
        return jax.lax.scan(add_tiling, jnp.zeros_like(image), moved)[0] / len(offsets)


@jax.jit
def solve(params: EPLLParams, canvas: Canvas) -> Solution:
    """The method `epll`."""
    noise = jnp.hypot(total_noise(canvas), 0.003)
    last = params.last_sigma * (noise / 0.01) ** params.exponent

    def round_(latent: Array, turn: Array) -> tuple[Array, None]:
        sigma = last * (1 + params.first_sigma / last) ** (1 - turn / (ROUNDS - 1))
        weight = params.strength * (noise / sigma) ** 2
        near = Quadratic(lambda image: weight * image, weight + 0.003, weight * latent)
        latent = weighted_deconvolution(canvas.blurred, canvas.otf, canvas.mask, near, latent, CG_STEPS)[0]
        return denoise(params, latent, sigma, turn), None

    latent = lean_scan(round_, first_guess(canvas.blurred, canvas.mask), jnp.arange(ROUNDS))[0]
    return Solution(latent, canvas.mask)


def prior_step(params: EPLLParams, strength: float = 3.5, gain: float = 1.2) -> cascade.PriorStep:
    """Dong et al.'s extension: EPLL in place of total variation, for `cascade.solve(..., prior=)`.

    The latent image's gradients are pulled toward those of its denoised self, so a stage's lambda keeps its meaning.
    The patches are denoised for `strength` times the stage's threshold, and the pull is `gain` times the difference.
    Their defaults suit `cascade-mixed` on training images.
    """

    def step(stage: cascade.CascadeParams, latent: Array) -> tuple[Array, Array]:
        turn = jnp.int32(1000 * stage.log_lambda) % STRIDE**2  # any number that differs from stage to stage
        change = denoise(params, latent, strength * jnp.exp(stage.log_threshold), turn) - latent
        return gain * op.gradient_adjoint(op.gradient(change)), op.gradient_power(latent.shape[-2:])

    return step
