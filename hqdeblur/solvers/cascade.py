"""Dong et al. 2018, "Learning data terms for non-blind deblurring": a cascade of half-quadratic stages.

The paper's l is `latent`, b is `canvas.blurred`, and b - K l is `residual`. The residual is 0 on unobserved pixels,
which is to say that b is completed there by K l.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import shrinkage
from hqdeblur.core.arrays import stored
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.filters import (
    apply_filters,
    filters_adjoint,
    filters_power,
    kept_by_shrinkage,
    shrink_each,
    unit_filters,
)
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.operators import convolve, gradient, gradient_adjoint, gradient_power, power
from hqdeblur.core.outliers import clipped_residual, inliers_of

STAGES, FILTERS = 20, 8
THRESHOLD = 0.025  # 1 / gamma in eq. 8, which the paper does not give
USUAL_NOISE = 0.03  # at which lambda is unscaled
MODEL_NOISE = 0.004  # the noise is never taken to be less


class CascadeParams(NamedTuple):
    """Omega, with the T stages on each array's first axis. One stage's parameters lack that axis.

    Attributes:
        log_lambda: (T,), the prior's weight: lambda gamma / tau in eq. 10.
        log_beta: (T,), the filtered residuals' weight: beta / tau.
        log_threshold: (T,), the TV step's threshold: 1 / gamma.
        residual_rbf: (T, 53), pi_0.
        filter_rbf: (T, Nf, 53), pi_i. Nf may be 0.
        filters: (T, Nf, 8), f_i on the DCT basis.
        noise_exponent: (T,), the power of the noise level that lambda is scaled by. It is 0 in the paper.
        clipping: (T,), 1 if residuals that clipping explains are dropped before the shrinkage. It is 0 in the paper.
    """

    log_lambda: Array
    log_beta: Array
    log_threshold: Array
    residual_rbf: Array
    filter_rbf: Array
    filters: Array
    noise_exponent: Array
    clipping: Array


# A prior step replaces the prior by |P l - u|^2 near the present l. It returns P'(u - P l) and the eigenvalues of P'P.
type PriorStep = Callable[[CascadeParams, Array], tuple[Array, Array]]


def _with_shrinkage(targets: Array, weight: Array, filters: int) -> CascadeParams:
    stages, rbf = len(targets), jax.vmap(shrinkage.fit_rbf)(targets)
    return CascadeParams(
        log_lambda=jnp.log(weight),
        log_beta=jnp.full(stages, jnp.log(0.001), jnp.float32),
        log_threshold=jnp.full(stages, jnp.log(THRESHOLD), jnp.float32),
        residual_rbf=rbf,
        filter_rbf=jnp.repeat(rbf[:, None], filters, 1),
        filters=jnp.tile(jnp.eye(filters, 8), (stages, 1, 1)),
        noise_exponent=jnp.zeros(stages, jnp.float32),
        clipping=jnp.zeros(stages, jnp.float32),
    )


def paper_start(stages: int = STAGES, filters: int = FILTERS) -> CascadeParams:
    """Algorithm 1's start: lambda = 0.3, beta = 0.001, and the straight line of a quadratic penalty."""
    line = shrinkage.quadratic_shrinkage(shrinkage.TABLE_INPUTS, 1.0)
    return _with_shrinkage(jnp.tile(line, (stages, 1)), jnp.full(stages, 0.3, jnp.float32), filters)


def lorentzian_start(
    scales: tuple[float, float], weights: tuple[float, float], stages: int = STAGES, filters: int = FILTERS
) -> CascadeParams:
    """A Lorentzian data term whose scale, and lambda, go geometrically from their first value to their last."""
    targets = shrinkage.lorentzian_shrinkage(shrinkage.TABLE_INPUTS, jnp.geomspace(*scales, stages)[:, None])
    return _with_shrinkage(targets, jnp.geomspace(*weights, stages), filters)


@jax.jit
def shrink_residual(params: CascadeParams, residual: Array) -> Array:
    """z = phi_0(b - K l), eq. 11: the part of the residual that is put down to noise and outliers."""
    return shrinkage.table_shrinkage(residual, shrinkage.shrinkage_table(params.residual_rbf))


@jax.jit
def shrink_responses(params: CascadeParams, residual: Array) -> Array:
    """v_i = phi_i(F_i (b - K l)), eq. 12."""
    return shrink_each(apply_filters(residual, unit_filters(params.filters)), params.filter_rbf)


@jax.jit
def tv_step(params: CascadeParams, latent: Array) -> tuple[Array, Array]:
    """The `PriorStep` of total variation: P is the gradient, and u its soft threshold (eq. 8)."""
    slopes = gradient(latent)
    shrunk = shrinkage.soft_threshold(slopes, jnp.exp(params.log_threshold))
    return gradient_adjoint(shrunk - slopes), gradient_power(latent.shape[-2:])


def _solve(
    params: CascadeParams, otf: Array, latent: Array, kept: tuple[Array, Array], prior: tuple[Array, Array]
) -> Array:
    """`solve_latent`, from what the shrinkages keep: b - K l - z, and the sum of F_i' (F_i (b - K l) - v_i)."""
    beta, weight, shape = jnp.exp(params.log_beta), jnp.exp(params.log_lambda), latent.shape[-2:]
    pull, prior_power = prior
    zeta = power(otf) * (1 + beta * filters_power(unit_filters(params.filters), shape)) + weight * prior_power
    xi = jnp.conj(otf) * jnp.fft.rfft2(kept[0] + beta * kept[1]) + weight * jnp.fft.rfft2(pull)
    return latent + jnp.fft.irfft2(xi * (1 / zeta), shape)


@jax.jit
def solve_latent(
    params: CascadeParams, otf: Array, latent: Array, residual: Array, z: Array, v: Array, prior: tuple[Array, Array]
) -> Array:
    """The minimiser of eq. 9, zeta^-1 xi (eq. 10), found as l + zeta^-1 (xi - zeta l) to spare FFTs and rounding."""
    filters = unit_filters(params.filters)
    return _solve(
        params, otf, latent, (residual - z, filters_adjoint(apply_filters(residual, filters) - v, filters)), prior
    )


def stage(params: CascadeParams, canvas: Canvas, latent: Array, prior: PriorStep = tv_step) -> Array:
    """One stage, with that stage's parameters: eq. 11, 12, 8 and 10."""
    loudness = jnp.log(jnp.hypot(canvas.noise, MODEL_NOISE) / USUAL_NOISE)
    params = params._replace(log_lambda=params.log_lambda + params.noise_exponent * loudness)
    residual = stored(clipped_residual(canvas, latent, params.clipping > 0))
    filtered = kept_by_shrinkage(residual, unit_filters(params.filters), params.filter_rbf)
    return _solve(
        params, canvas.otf, latent, (residual - shrink_residual(params, residual), filtered), prior(params, latent)
    )


def start(canvas: Canvas) -> Array:
    """l_0 = b, with a border that no impulse is smeared across."""
    return jnp.where(canvas.mask > 0, canvas.blurred, first_guess(canvas.blurred, canvas.mask))


def run_stages(step: Callable[..., Array], params: NamedTuple, canvas: Canvas, latent: Array) -> tuple[Array, Array]:
    """Runs `step` once for each stage of `params`. Returns the last latent image, and all T of them."""
    return lean_scan(lambda latent, one: (step(one, canvas, latent),) * 2, latent, params)


@jax.jit(static_argnames="prior")
def solve(params: CascadeParams, canvas: Canvas, prior: PriorStep = tv_step) -> Solution:
    """The `cascade-*` methods. Colour channels are solved apart, with the same parameters."""
    latent = run_stages(functools.partial(stage, prior=prior), params, canvas, start(canvas))[0]
    return Solution(latent, inliers_of(canvas.blurred, convolve(latent, canvas.otf), canvas.mask, canvas.noise))
