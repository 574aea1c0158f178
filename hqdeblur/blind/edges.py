"""A second opinion on the kernel: predict the strongest edges by L0 smoothing, and fit the kernel to those alone.

It follows Xu et al. 2013, with the sparse prior on brightness of Pan et al. 2014. It fails more often than the
variational estimator, but on other photographs, and it costs a fifth as much.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur import kernels
from hqdeblur.blind import learned
from hqdeblur.blind.equations import filter_kernel, kernel_equations, nonnegative_minimum, within
from hqdeblur.blind.forms import island_masses
from hqdeblur.blind.levels import contrast
from hqdeblur.core import operators as op

ROUNDS, SPLITS, KERNEL_STEPS = 6, 10, 24
# These come from a random search on generated photographs, but for GENTLE, which is there to differ from BOLD.
BOLD, GENTLE = 0.0045, 0.0013  # the price of an edge, for a blur of 7 px ...
EASING = 1.25  # ... which falls with this power of the blur's length
CONTRAST = 0.03  # the level is scaled to this root-mean-square gradient
FLOOR_PRIOR = 0.14  # the price of a pixel above the local minimum is about half that of an edge
WEAKEST_EDGE = 0.09
NEAR_LIGHTS = 0.32  # the weight of edges beside clipped pixels
SPARSITY, RIDGE, DAMPING = 1.8, 0.012, 0.8  # on the kernel: in standard errors; relative to the data; absolute
FAINTEST, SMALLEST_PART = 0.046, 0.035  # shares of the kernel's peak, and of its sum


@jax.jit
def prepare(problem: learned.Problem) -> tuple[Array, Array, Array]:
    """The level at `CONTRAST`, its local minimum, and the weight of each pixel's edges."""
    level = learned.as_lights(problem)
    unclipped = 1 - level.mask * (level.clipped >= 0.1)
    away = op.smooth(op.local_minimum(unclipped, 0.35 * problem.size), 1.0).clip(0, 1)
    trust = op.local_minimum(level.mask, 0.3 * problem.size + 2) * (away + (1 - away) * NEAR_LIGHTS)
    blurred = level.grey * CONTRAST / contrast(level, trust)
    return blurred, learned.ground(blurred, problem.size), trust


def cartoon(blurred: Array, floor: Array, otf: Array, price: Array) -> Array:
    """Deconvolves with a `price` on each edge and each pixel that stands off `floor`, by half-quadratic splitting."""
    shape, data = blurred.shape, jnp.conj(otf) * jnp.fft.rfft2(blurred)

    def split(latent: Array, weight: Array) -> tuple[Array, None]:
        slopes = op.gradient(latent)
        slopes *= op.sum_planes(slopes**2) > price / weight
        kept = jnp.where(0.3 * (latent - floor) ** 2 > price / weight, latent, floor)
        pull = data + weight * jnp.fft.rfft2(op.gradient_adjoint(slopes) + FLOOR_PRIOR * kept)
        return jnp.fft.irfft2(
            pull * (1 / (op.power(otf) + weight * (op.gradient_power(shape) + FLOOR_PRIOR))), shape
        ), None

    return jax.lax.scan(split, blurred, 2 * price * 2.4 ** jnp.arange(SPLITS, dtype=jnp.float32))[0]


@jax.jit
def update_kernel(problem: learned.Problem, prepared: tuple[Array, ...], kernel: Array, price: Array) -> Array:
    """The kernel, not normalised, that best turns the cartoon's strong edges into the level's gradients."""
    blurred, floor, trust = prepared
    otf = op.transfer_function(kernel, blurred.shape)
    edges = op.gradient(cartoon(blurred, floor, otf, price))
    edges *= op.sum_planes(edges**2) > WEAKEST_EDGE**2
    trusted, residual = (
        jnp.fft.rfft2(edges * trust),
        (op.gradient(blurred) - op.convolve(edges, otf)) * problem.level.mask,
    )
    fit = kernel_equations(trusted, jnp.fft.rfft2(residual), trusted, blurred.shape, kernel.shape)
    hessian, pull = fit.hessian / fit.diagonal, (fit.pull - SPARSITY * fit.error) / fit.diagonal
    target = jnp.where(within(kernel.shape, problem.size), pull + filter_kernel(kernel, hessian), -1e4)
    return nonnegative_minimum(kernel, hessian + RIDGE + DAMPING / fit.diagonal, target, KERNEL_STEPS) + 1e-4 * kernel


def prune(kernel: np.ndarray) -> np.ndarray:
    """The kernel without its faint entries and its small islands."""
    masses = island_masses(kernel, land := kernel >= FAINTEST * kernel.max())
    return kernels.normalise(kernel * (masses >= min(SMALLEST_PART * kernel[land].sum(), masses.max())))


def fit_level(price: float, problem: learned.Problem, kernel: np.ndarray) -> np.ndarray:
    """The kernel after `ROUNDS` on one level. Pruning happens on the host, so this cannot be traced."""
    prepared = prepare(problem)
    for turn in range(ROUNDS):
        eased = price * (max(7, *kernels.extent(kernel, 0.95)) / 7) ** -EASING / 1.1**turn
        kernel = prune(np.asarray(update_kernel(problem, prepared, kernel, np.float32(eased))))
    return kernel
