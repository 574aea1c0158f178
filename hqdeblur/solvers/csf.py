"""Cascades of shrinkage fields (Schmidt and Roth 2014): a learned prior under a quadratic data term.

Each stage minimises |b - K l|^2 + lambda sum_i |F_i l - phi_i(F_i l_previous)|^2.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core import shrinkage
from hqdeblur.core.canvas import Canvas, Solution
from hqdeblur.core.filters import apply_filters, filters_adjoint, filters_power, shrink_each, unit_filters
from hqdeblur.core.outliers import total_noise
from hqdeblur.solvers import cascade

STAGES = 10


class CSFParams(NamedTuple):
    """The T stages, on each array's first axis.

    Attributes:
        log_lambda: (T,), the prior's weight at 2% noise ...
        exponent: (T,), ... and the power of the noise that it grows with.
        rbf: (T, 8, 53), the weights of each filter's shrinkage.
        filters: (T, 8, 8), on the DCT basis.
    """

    log_lambda: Array
    exponent: Array
    rbf: Array
    filters: Array


def init_params(stages: int = STAGES) -> CSFParams:
    """DCT filters with Lorentzian shrinkages that narrow from stage to stage."""
    targets = shrinkage.lorentzian_shrinkage(shrinkage.TABLE_INPUTS, jnp.geomspace(0.1, 0.04, stages)[:, None])
    rbf = jnp.repeat(jax.vmap(shrinkage.fit_rbf)(targets)[:, None], 8, 1)
    return CSFParams(jnp.full(stages, -3.0, jnp.float32), jnp.ones(stages), rbf, jnp.tile(jnp.eye(8), (stages, 1, 1)))


def stage(params: CSFParams, canvas: Canvas, latent: Array) -> Array:
    """One stage, with that stage's parameters."""
    filters, shape = unit_filters(params.filters), canvas.mask.shape
    weight = jnp.exp(params.log_lambda) * (jnp.hypot(total_noise(canvas), 0.004) / 0.02) ** params.exponent
    responses = apply_filters(latent, filters)
    prior = filters_adjoint(shrink_each(responses, params.rbf) - responses, filters)
    data = op.correlate(canvas.mask * (canvas.blurred - op.convolve(latent, canvas.otf)), canvas.otf)
    return latent + op.fft_solve(data + weight * prior, op.power(canvas.otf) + weight * filters_power(filters, shape))


@jax.jit
def solve(params: CSFParams, canvas: Canvas) -> Solution:
    """The method `csf`."""
    return Solution(cascade.run_stages(stage, params, canvas, cascade.start(canvas))[0], canvas.mask)
