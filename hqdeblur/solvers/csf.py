"""Cascades of shrinkage fields (Schmidt and Roth 2014): a learned prior under a quadratic data term.

Each stage minimises |b - K l|^2 + lambda sum_i |F_i l - phi_i(F_i l_previous)|^2.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core import operators as op
from hqdeblur.core.canvas import Canvas, Solution
from hqdeblur.core.filters import filters_power, kept_by_shrinkage, unit_filters
from hqdeblur.core.outliers import clipped_residual, total_noise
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
    like = cascade.lorentzian_start((0.1, 0.04), (0.05, 0.05), stages)
    return CSFParams(like.log_lambda, jnp.ones(stages), like.filter_rbf, like.filters)


def stage(params: CSFParams, canvas: Canvas, latent: Array) -> Array:
    """One stage, with that stage's parameters."""
    filters, shape = unit_filters(params.filters), canvas.mask.shape
    weight = (
        jnp.exp(params.log_lambda) * (jnp.hypot(total_noise(canvas), cascade.MODEL_NOISE) / 0.02) ** params.exponent
    )
    data = op.correlate(clipped_residual(canvas, latent, False), canvas.otf)
    pull = data - weight * kept_by_shrinkage(latent, filters, params.rbf)
    return latent + op.fft_solve(pull, op.power(canvas.otf) + weight * filters_power(filters, shape))


@jax.jit
def solve(params: CSFParams, canvas: Canvas) -> Solution:
    """The method `csf`."""
    return Solution(cascade.run_stages(stage, params, canvas, cascade.start(canvas))[0], canvas.mask)
