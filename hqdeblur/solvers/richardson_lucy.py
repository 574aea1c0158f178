"""Richardson-Lucy deconvolution, plain and in the saturation-aware form of Whyte, Sivic and Zisserman (2014).

Neither has a prior, so the noise sets how many iterations count. The number run is static, and those past the wanted
count leave the image alone.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core.arrays import Scalar, is_above_white
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.outliers import total_noise

MOST_ITERATIONS = 60
SHARPNESS = 50  # a: of the smooth stand-in for clipping
BRIGHT = 0.9  # latent pixels above this are set apart ...
MARGIN = 3  # ... with those this near, and the boundary is softened over as many pixels


class RLParams(NamedTuple):
    """The settings, fitted on training images.

    Attributes:
        iterations: at 1% noise ...
        exponent: ... and the power of the noise that they fall with.
        background: added to the image, so that noise in the shadows is not taken for signal.
    """

    iterations: Scalar = 25.6
    exponent: Scalar = 1.11
    background: Scalar = 0.018


def iterate(params: RLParams, canvas: Canvas, factor: Callable[[Array, Array], Array]) -> Array:
    """Multiplies the latent image by `factor(blurred, latent)`, with the background, as often as noise allows."""
    count = params.iterations * (0.01 / total_noise(canvas)) ** params.exponent
    blurred = jnp.maximum(canvas.blurred, 0) + params.background

    def step(latent: Array, index: Array) -> tuple[Array, None]:
        def update() -> Array:
            return latent * (1 + jnp.minimum(count - index, 1) * (jnp.maximum(factor(blurred, latent), 0) - 1))

        return jax.lax.cond(index < count, update, lambda: latent), None

    latent = jnp.maximum(first_guess(canvas.blurred, canvas.mask), 0) + params.background
    return lean_scan(step, latent, jnp.arange(MOST_ITERATIONS))[0] - params.background


def _corrector(canvas: Canvas) -> Callable[[Array], Array]:
    """Maps a misfit to 1 + K'(misfit), with each latent pixel's share of observed pixels made up to a whole."""
    observed = jnp.maximum(op.correlate(canvas.mask, canvas.otf), 0.1)
    return lambda misfit: 1 + op.correlate(canvas.mask * misfit, canvas.otf) / observed


@jax.jit
def solve(params: RLParams, canvas: Canvas) -> Solution:
    """The method `richardson-lucy`: l <- l K'(b / K l)."""
    correction = _corrector(canvas)

    def factor(blurred: Array, latent: Array) -> Array:
        return correction(blurred / jnp.maximum(op.convolve(latent, canvas.otf), 1e-3) - 1)

    return Solution(iterate(params, canvas, factor), canvas.mask)


@jax.jit
def solve_whyte(params: RLParams, canvas: Canvas) -> Solution:
    """The method `whyte`. Clipping is modelled, and dim pixels use only the data that no bright pixel reaches."""
    shape = canvas.mask.shape
    white = params.background + jnp.where(is_above_white(canvas.blurred), 1e4, 1)  # floats may not have been clipped
    taps = jnp.fft.irfft2(canvas.otf, shape)
    support = jnp.fft.rfft2(jnp.float32(taps > 0.01 * taps.max()))
    soften, correction = op.gaussian_spectrum(MARGIN, shape), _corrector(canvas)

    def factor(blurred: Array, latent: Array) -> Array:
        bright = 1 - op.local_minimum(jnp.float32(latent <= BRIGHT + params.background), 2 * MARGIN + 1)
        untouched, share = op.convolve(bright, support) < 0.5, op.convolve(bright, soften)
        reblurred = op.convolve(latent, canvas.otf)
        over = SHARPNESS * (reblurred - white)
        clipped = jnp.maximum(reblurred - jax.nn.softplus(over) / SHARPNESS, 1e-3)
        misfit = (blurred / clipped - 1) * jax.nn.sigmoid(-over)
        return share * correction(misfit) + (1 - share) * correction(untouched * misfit)

    latent = iterate(params, canvas, factor)
    linear = jax.nn.sigmoid(SHARPNESS * (white - params.background - op.convolve(latent, canvas.otf)))
    return Solution(latent, canvas.mask * op.mean_plane(linear))
