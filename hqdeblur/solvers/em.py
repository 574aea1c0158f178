"""Nguyen et al. 2019, section 2.3 (after Cho et al. 2011): deconvolution that finds its outliers by EM.

The paper's l is `latent`, b is `canvas.blurred`, and E[r] is `inliers`.
"""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core.arrays import Scalar, is_black, stored
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.outliers import INLIER_PRIOR, inlier_probability

ROUNDS, CG_STEPS = 15, 6
EXPONENT = 0.8  # alpha of eq. 9


class EMParams(NamedTuple):
    """The settings that the paper leaves out, fitted on training images.

    Attributes:
        strength: lambda of eq. 18 over the variance of the noise.
        model_noise: a deviation that is added to the noise's, for errors of the kernel.
        sigma: delta of eq. 16, in deviations of the noise.
        first_sigma: what is added to delta in the first round, while the image is still poor. It then dies away.
        patience: how much of its neighbours' median residual is added to a pixel's delta. Around a bright light all
            residuals start large, and the light would never be found if they were all given up. It dies away too.
        floor: the smallest gradient that the prior's weights tell apart.
        curvature: the weight of second derivatives in the prior, against first ones.
        prior: P of eq. 14.
    """

    strength: Scalar = 1.54
    model_noise: Scalar = 0.00311
    sigma: Scalar = 1.13
    first_sigma: Scalar = 0.0485
    patience: Scalar = 1.12
    floor: Scalar = 0.00225
    curvature: Scalar = 0.371
    prior: Scalar = INLIER_PRIOR


def derivatives(image: Array) -> list[Array]:
    """The two first derivatives of an image and its three second ones."""
    at = op.shifts(image)
    down, across = at[1, 0] - image, at[0, 1] - image
    return [down, across, down - image + at[-1, 0], across - image + at[0, -1], at[1, 1] - at[1, 0] - across]


def derivatives_adjoint(fields: Sequence[Array]) -> Array:
    """The adjoint of `derivatives`."""
    down = fields[0] + fields[2] - jnp.roll(fields[2], -1, -2) + jnp.roll(fields[4], 1, -1) - fields[4]
    return op.gradient_adjoint((down, fields[1] + fields[3] - jnp.roll(fields[3], -1, -1)))


@jax.jit
def prior_weights(latent: Array, strength: Scalar, floor: Scalar, curvature: Scalar) -> list[Array]:
    """lambda omega of eq. 18, with omega = |derivative|^(alpha - 2), for each of `derivatives`."""
    factors = [strength] * 2 + [strength * curvature] * 3
    return [f * jnp.exp((EXPONENT / 2 - 1) * jnp.log(d**2 + floor**2)) for f, d in zip(factors, derivatives(latent))]


@jax.jit(static_argnames="steps")
def m_step(canvas: Canvas, latent: Array, inliers: Array, weights: Sequence[Array], steps: int = CG_STEPS) -> Array:
    """Eq. 18: lowers sum inliers (b - k * l)^2 + sum weights (derivatives of l)^2 by CG, from `latent`.

    The preconditioner is the same problem with even weights, which an FFT solves.
    """
    slopes, typical = op.gradient_power(latent.shape[-2:]), jnp.stack([weight.mean() for weight in weights])
    even = typical[:2].mean() * slopes + typical[2:].mean() * slopes**2 + 1e-6
    prior = Quadratic(lambda image: derivatives_adjoint([w * d for w, d in zip(weights, derivatives(image))]), even)
    return weighted_deconvolution(canvas.blurred, canvas.otf, inliers, prior, latent, steps)[0]


def e_step(params: EMParams, canvas: Canvas, latent: Array, caution: Array | float) -> Array:
    """Eq. 16 on the observed pixels. Only a black pixel can have been clipped from below."""
    reblurred = op.convolve(latent, canvas.otf)
    reblurred = jnp.where(is_black(canvas.blurred), reblurred, jnp.maximum(reblurred, 0))
    sigma = params.sigma * jnp.hypot(canvas.noise, params.model_noise) + params.first_sigma * caution
    sigma, patience = stored((sigma, params.patience * caution**0.3))  # once, not for each pixel
    sigma += patience * abs(op.median_filter(canvas.blurred - reblurred))
    return canvas.mask * inlier_probability(canvas.blurred, reblurred, sigma, params.prior)


@jax.jit
def solve(params: EMParams, canvas: Canvas) -> Solution:
    """The method `em`. It starts from the median-filtered image, with a loose E-step and a strong prior."""
    noise = jnp.hypot(canvas.noise, params.model_noise)

    def round_(latent: Array, caution: Array) -> tuple[Array, None]:
        inliers = e_step(params, canvas, latent, caution)
        weights = prior_weights(
            latent, params.strength * (noise + 0.03 * caution) ** 2, params.floor + 0.05 * caution, params.curvature
        )
        return m_step(canvas, latent, inliers, weights), None

    latent = lean_scan(round_, first_guess(canvas.blurred, canvas.mask), 0.7 ** jnp.arange(ROUNDS))[0]
    return Solution(latent, op.mean_plane(e_step(params, canvas, latent, 0.1)))
