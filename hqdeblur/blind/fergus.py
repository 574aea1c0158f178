"""Nguyen et al. 2019, section 2.2 (after Fergus et al. 2006): the kernel by mean-field variational Bayes on gradients.

q(k, grad l, 1 / sigma^2) is a product of a rectified Gaussian for each entry of the kernel, a Gaussian for each
gradient, and a Gamma. The mixtures' labels, and the blurred gradients that were not observed, are summed out at their
best q. Each update lowers `cost`, which is C_KL of eq. 6.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.scipy.special import erfc, logsumexp

from hqdeblur import kernels
from hqdeblur.blind.equations import about_origin, kernel_equations, lag_shape, within
from hqdeblur.blind.levels import Level, contrast, observed_gradients
from hqdeblur.core import operators as op
from hqdeblur.core.arrays import AnyArray
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution
from hqdeblur.core.loops import lean_scan

ROUNDS, IMAGE_STEPS, SWEEPS = 30, 6, 3
CONTRAST = 0.009  # each level is scaled to this root-mean-square gradient; at its own, long kernels are seldom found
FAINTEST = 1 / 15  # entries below this share of the peak are dropped after each level


class Priors(NamedTuple):
    """pi_c and nu_c of eq. 3, for the gradients, and pi_d and lambda_d of eq. 4, for the kernel."""

    gradient_weights: AnyArray
    gradient_variances: AnyArray
    kernel_weights: AnyArray
    kernel_rates: AnyArray
    noise_floor: AnyArray  # the Gamma prior keeps sigma above about this


# The gradients' mixture is `training.mixtures.fit_gradients` on BSDS500's training images.
PRIORS = Priors(
    np.array([0.243, 0.329, 0.32, 0.108], np.float32),
    np.array([2.03e-5, 2.98e-4, 3.49e-3, 3.38e-2], np.float32),
    np.array([0.85, 0.1, 0.04, 0.01], np.float32),
    np.array([2000, 600, 150, 40], np.float32),
    np.float32(0.001),
)


class Posterior(NamedTuple):
    """q, by its moments. The kernel's are not normalised.

    Attributes:
        mean: (2, H, W), of the sharp gradients.
        variance: (2, H, W), of the same.
        kernel: the mean of each entry.
        kernel_variance: the variance of each entry.
        kernel_entropy: the entropy of each entry.
        precision: the mean of 1 / sigma^2.
    """

    mean: Array
    variance: Array
    kernel: Array
    kernel_variance: Array
    kernel_entropy: Array
    precision: Array


def rectified_gaussian(slope: Array, precision: Array) -> tuple[Array, Array, Array]:
    """The mean, variance and entropy of the density proportional to exp(slope k - precision k^2 / 2) on k >= 0."""
    z = slope * jax.lax.rsqrt(precision)
    near, far = jnp.clip(z, -3, 12), jnp.maximum(-z, 3)
    hazard = jnp.sqrt(2 / jnp.pi) * jnp.exp(-(near**2) / 2) / erfc(-near / jnp.sqrt(2))
    tail = jnp.zeros_like(far)  # far below zero the differences cancel, and Laplace's continued fraction takes over
    for depth in range(16, 1, -1):
        tail = depth / (far + tail)
    mean = jnp.where(z < -3, 1 / (far + tail), z + hazard)
    variance = jnp.where(z < -3, mean * (tail - mean), 1 - hazard * mean)
    entropy = jnp.where(
        z < -3, (1 + far * mean) / 2 - jnp.log(far + mean), (1 - near * (near + hazard)) / 2 - jnp.log(hazard)
    )
    return mean * jax.lax.rsqrt(precision), variance / precision, entropy - jnp.log(precision) / 2


def _gradient_terms(priors: Priors, q: Posterior) -> Array:
    weights, variances = (part.reshape(-1, 1, 1, 1) for part in priors[:2])
    return jnp.log(weights * jax.lax.rsqrt(variances)) - (q.mean**2 + q.variance) / (2 * variances)


def _rates(priors: Priors) -> Array:
    """lambda_d, for all entries of the kernel or for each."""
    return priors.kernel_rates.reshape(-1, *(priors.kernel_rates.shape[1:] or (1, 1)))


def _kernel_terms(priors: Priors, q: Posterior) -> Array:
    return jnp.log(priors.kernel_weights.reshape(-1, 1, 1) * _rates(priors)) - _rates(priors) * q.kernel


def _residual(level: Level, q: Posterior) -> tuple[Array, Array]:
    blurred, seen = observed_gradients(level)
    return seen * (blurred - op.convolve(q.mean, op.transfer_function(q.kernel, level.mask.shape))), seen


def _misfit(priors: Priors, level: Level, q: Posterior) -> tuple[Array, Array]:
    """The mean of |grad b - k * grad l|^2 under q, with the noise prior's share, and the gradients observed."""
    residual, seen = _residual(level, q)
    doubt = jnp.sum(q.kernel**2) * q.variance.sum() + q.kernel_variance.sum() * jnp.sum(q.mean**2 + q.variance)
    return jnp.sum(residual**2) + doubt + (seen.sum() + 1) * priors.noise_floor**2, seen.sum() + 1


@jax.jit
def cost(priors: Priors, level: Level, q: Posterior) -> Array:
    """C_KL (eq. 6) for each observed gradient, up to a constant."""
    misfit, count = _misfit(priors, level, q)
    data = (q.precision * misfit - count * jnp.log(q.precision)) / 2
    image = -jnp.sum(logsumexp(_gradient_terms(priors, q), 0) + jnp.log(q.variance) / 2)
    return (data + image - jnp.sum(logsumexp(_kernel_terms(priors, q), 0) + q.kernel_entropy)) / count


@jax.jit
def update_gradients(priors: Priors, level: Level, q: Posterior) -> Posterior:
    """q(grad l): CG steps on the means, and the variances in closed form."""
    terms = _gradient_terms(priors, q)
    shares = jnp.exp(terms - jnp.maximum(terms[0], terms[-1]))  # the narrowest or the widest is near enough the largest
    ridge = op.sum_planes(shares / priors.gradient_variances.reshape(-1, 1, 1, 1)) / op.sum_planes(shares)
    ridge = ridge / q.precision + q.kernel_variance.sum()
    otf, (blurred, seen) = op.transfer_function(q.kernel, level.mask.shape), observed_gradients(level)
    diagonal = jnp.sum(q.kernel**2) + ridge
    prior = Quadratic(lambda field: ridge * field, ridge.mean())
    mean = weighted_deconvolution(blurred, otf, seen, prior, q.mean, IMAGE_STEPS)[0]
    return q._replace(mean=mean, variance=1 / (q.precision * diagonal))


@jax.jit
def update_kernel(priors: Priors, level: Level, q: Posterior) -> Posterior:
    """q(k): each entry in turn takes its best rectified Gaussian, given the others."""
    shape, lags = q.kernel.shape, lag_shape(q.kernel.shape)
    sharp = jnp.fft.rfft2(q.mean)
    fit = kernel_equations(sharp, jnp.fft.rfft2(_residual(level, q)[0]), sharp, level.mask.shape, shape)
    auto = about_origin(jnp.fft.irfft2(fit.hessian, lags), tuple(2 * side - 1 for side in shape))
    rates = jnp.sum(jax.nn.softmax(_kernel_terms(priors, q), 0) * _rates(priors), 0)
    precision = q.precision * (fit.diagonal + q.variance.sum())

    def visit(state: tuple, index: Array) -> tuple[tuple, None]:
        kernel, pull, slopes = state
        at = jnp.unravel_index(index, shape)
        slope = q.precision * (pull[at] + fit.diagonal * kernel[at]) - rates[at]
        new = rectified_gaussian(slope, precision)[0]
        column = jax.lax.dynamic_slice(auto, [side - 1 - i for side, i in zip(shape, at)], shape)
        return (kernel.at[at].set(new), pull - (new - kernel[at]) * column, slopes.at[at].set(slope)), None

    order = jax.random.permutation(jax.random.key(0), q.kernel.size)  # in rows, the kernel would drift
    slopes = jax.lax.scan(visit, (q.kernel, fit.pull, jnp.zeros(shape)), jnp.tile(order, SWEEPS))[0][2]
    kernel, variance, entropy = rectified_gaussian(slopes, precision)
    return q._replace(kernel=kernel, kernel_variance=variance, kernel_entropy=entropy)


@jax.jit
def update_noise(priors: Priors, level: Level, q: Posterior) -> Posterior:
    """q(1 / sigma^2), in closed form."""
    misfit, count = _misfit(priors, level, q)
    return q._replace(precision=count / misfit)


def start(level: Level, kernel: Array) -> Posterior:
    """The blurred gradients as the sharp ones, with a wide variance, and the kernel nearly certain."""
    blurred, seen = observed_gradients(level)
    moments = rectified_gaussian(1e8 * kernel, jnp.float32(1e8))
    return Posterior(seen * blurred, jnp.full(blurred.shape, 0.01, jnp.float32), *moments, jnp.float32(0.02**-2))


@jax.jit
def fit_level(priors: Priors, level: Level, kernel: Array, size: Array) -> Array:
    """The kernel after `ROUNDS` of the three updates on a level that lies on its canvas, cut to a side of `size`."""
    level = level._replace(grey=level.grey * CONTRAST / contrast(level, level.mask))
    priors = priors._replace(kernel_rates=jnp.where(within(kernel.shape, size), _rates(priors), 1e7))

    def round_(q: Posterior, _: None) -> tuple[Posterior, None]:
        for update in (update_gradients, update_kernel, update_noise):
            q = update(priors, level, q)
        return q, None

    kernel = lean_scan(round_, start(level, kernel), length=ROUNDS)[0].kernel * within(kernel.shape, size)
    return kernels.normalise(kernel * (kernel > FAINTEST * kernel.max()))
