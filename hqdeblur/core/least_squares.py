"""Weighted deconvolution under a quadratic prior: the M-step of `em`, and the image's mean in variational Bayes."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core.arrays import AnyArray


class Quadratic(NamedTuple):
    """The prior x'P x - 2 offset'x.

    Attributes:
        apply: multiplies by P.
        typical: the eigenvalues of a shift-invariant matrix that is like P, for the preconditioner.
        offset: P times the image that the prior prefers.
    """

    apply: Callable[[Array], Array]
    typical: AnyArray
    offset: AnyArray = 0.0


def weighted_deconvolution(
    blurred: AnyArray, otf: AnyArray, weight: AnyArray, prior: Quadratic, latent: Array, steps: int
) -> tuple[Array, Array]:
    """Lowers sum weight (b - K x)^2 + prior(x) from x = `latent`, by FFT-preconditioned CG. Returns x and b - K x.

    The direction is kept as a spectrum, so a step costs four FFTs. Each step is an exact line search and so cannot
    raise the cost. The count is static: `grad` gives the derivative of what was computed.
    """
    shape = latent.shape[-2:]
    inverse, counts = 1 / (op.power(otf) + prior.typical), op.multiplicity(shape[1]) / (shape[0] * shape[1])

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        latent, residual, pull, direction, previous = state
        downhill = jnp.conj(otf) * jnp.fft.rfft2(weight * residual) + jnp.fft.rfft2(pull)
        current = jnp.sum(counts * inverse * op.power(downhill)) + 1e-12
        direction = inverse * downhill + current / previous * direction
        change, reblurred = jnp.fft.irfft2(direction, shape), jnp.fft.irfft2(otf * direction, shape)
        resisted, weighted = prior.apply(change), weight * reblurred
        length = jnp.sum(weighted * residual + change * pull) / (
            jnp.sum(weighted * reblurred + change * resisted) + 1e-12
        )
        return (
            latent + length * change,
            residual - length * reblurred,
            pull - length * resisted,
            direction,
            current,
        ), None

    still = jnp.zeros((*latent.shape[:-1], len(counts)), jnp.complex64)
    start = latent, blurred - op.convolve(latent, otf), prior.offset - prior.apply(latent), still, jnp.float32(1)
    last = jax.lax.scan(step, start, length=steps)[0]
    return last[0], last[1]
