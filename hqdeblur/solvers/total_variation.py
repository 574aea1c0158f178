"""Total variation under a fixed data term: `tv-l2`, `tv-l1` and `lorentzian`, as one ADMM solver with three shrinkages.

Minimises R(b - K l) + lambda |D l|, with z = b - K l and u = D l split off. z is free on unobserved pixels.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core import shrinkage
from hqdeblur.core.arrays import Scalar
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.outliers import inliers_of, total_noise

ITERATIONS = 60
RELAXATION = 1.7  # over-relaxation, as in Boyd et al. 2011, section 3.4.3


class TVParams(NamedTuple):
    """The settings of one data term, fitted on training images.

    Attributes:
        strength: the prior's weight against the data's, in the ADMM's linear solve, at 1% noise ...
        exponent: ... and the power of the noise that it grows with.
        threshold: of the gradients' shrinkage.
        data_scale: the data term's scale at no noise ...
        data_slope: ... and what each unit of noise adds to it.
        model_noise: a deviation that is added to the noise's, for errors of the kernel.
    """

    strength: Scalar
    exponent: Scalar
    threshold: Scalar
    data_scale: Scalar
    data_slope: Scalar
    model_noise: Scalar


L2 = TVParams(0.0138, 1.48, 0.0766, 1.27, 1.53, 0.00159)
L1 = TVParams(0.0234, 1.25, 0.0642, 0.00766, 1.08, 0.0031)
LORENTZIAN = TVParams(0.0267, 1.34, 0.0871, 0.0297, 4.65, 0.002)


def admm(params: TVParams, canvas: Canvas, noise: Array, shrink: Callable[[Array, Array, Array], Array]) -> Array:
    """The latent image. `shrink(residual, scale, caution)` is the data term's, with `caution` falling from 1 to 0."""
    noise, shape = jnp.hypot(noise, params.model_noise), canvas.mask.shape
    weight, scale = params.strength * (noise / 0.01) ** params.exponent, params.data_scale + params.data_slope * noise

    def step(state: tuple, caution: Array) -> tuple[tuple, None]:
        _, data, slopes = state  # each is its split variable before the shrinkage, dual included
        z = jnp.where(canvas.mask > 0, shrink(data, scale, caution), data)
        size = jnp.sqrt(op.sum_planes(slopes**2) + 1e-12)
        u = slopes * (shrinkage.soft_threshold(size, params.threshold) / size)
        now = weight + 0.3 * caution**2
        right = jnp.conj(canvas.otf) * jnp.fft.rfft2(canvas.blurred - 2 * z + data)
        right += now * jnp.fft.rfft2(op.gradient_adjoint(2 * u - slopes))
        spectrum = right * (1 / (op.power(canvas.otf) + now * op.gradient_power(shape)))
        latent, residual = (
            jnp.fft.irfft2(spectrum, shape),
            canvas.blurred - jnp.fft.irfft2(canvas.otf * spectrum, shape),
        )
        return (latent, data + RELAXATION * (residual - z), slopes + RELAXATION * (op.gradient(latent) - u)), None

    latent = first_guess(canvas.blurred, canvas.mask)
    start = latent, canvas.blurred - op.convolve(latent, canvas.otf), op.gradient(latent)
    return lean_scan(step, start, 0.88 ** jnp.arange(ITERATIONS))[0][0]


def _robust(canvas: Canvas, latent: Array) -> Solution:
    return Solution(latent, inliers_of(canvas.blurred, op.convolve(latent, canvas.otf), canvas.mask, canvas.noise))


@jax.jit
def solve_l2(params: TVParams, canvas: Canvas) -> Solution:
    """The method `tv-l2`. With no model of outliers, it counts impulses as noise."""
    latent = admm(params, canvas, total_noise(canvas), lambda r, scale, _: shrinkage.quadratic_shrinkage(r, scale))
    return Solution(latent, canvas.mask)


@jax.jit
def solve_l1(params: TVParams, canvas: Canvas) -> Solution:
    """The method `tv-l1`."""

    def shrink(residual: Array, scale: Array, caution: Array) -> Array:
        return shrinkage.soft_threshold(residual, scale + 0.05 * caution)

    return _robust(canvas, admm(params, canvas, jnp.asarray(canvas.noise), shrink))


@jax.jit
def solve_lorentzian(params: TVParams, canvas: Canvas) -> Solution:
    """The method `lorentzian`. Its penalty is not convex, so its scale starts wide."""

    def shrink(residual: Array, scale: Array, caution: Array) -> Array:
        return shrinkage.lorentzian_shrinkage(residual, scale + 0.2 * caution)

    return _robust(canvas, admm(params, canvas, jnp.asarray(canvas.noise), shrink))
