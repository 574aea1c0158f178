"""The default kernel estimator: variational-Bayes updates whose constants and weights are trained.

Each iteration on a level of the pyramid has three steps.

1. Prior weights on the gradients: 1 / (gradient^2 + its posterior variance), as under a Jeffreys prior.
2. The image's mean, by CG, with Student-t weights on the residual.
3. The kernel's mean: non-negative least squares on whitened residuals, with the image's posterior covariance, and a
   sparse prior whose slope is set in standard errors.

Every `PERIOD` iterations the prior weights restart, so that edges can move, and the networks are asked again. Unlike
`fergus`, this lowers no single cost: the noise is annealed, and the posterior covariance is taken to be stationary.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur import kernels
from hqdeblur.blind import weighing
from hqdeblur.blind.equations import filter_kernel, kernel_equations, lag_shape, nonnegative_minimum, within
from hqdeblur.blind.levels import INK, LIGHTS, Level, contrast
from hqdeblur.core import operators as op
from hqdeblur.core.arrays import AnyArray
from hqdeblur.core.layers import random_weights
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution
from hqdeblur.core.loops import lean_scan

PERIODS, PERIOD, WARM_UP = 5, 10, 4  # the kernel is held for the first WARM_UP iterations of each period
IMAGE_STEPS, KERNEL_STEPS = 3, 16
FACTS, CODE = 12, 24


class Constants(NamedTuple):
    """The numbers of one period. The defaults are where training started on coarse levels."""

    contrast: Any = 0.07  # the level is scaled to this root-mean-square gradient
    sigma_floor: Any = 0.0063  # the least deviation of the noise ...
    sigma_share: Any = 0.85  # ... and the share of the measured one that is added
    anneal: Any = 4.7  # the deviation starts this many times too large
    restart: Any = 0.016  # variance that is added to every gradient at a restart ...
    decay: Any = 0.71  # ... and the logarithm of how much it falls at each iteration
    isotropy: Any = 1.5  # the odds with which both directions share one variance
    precision: Any = 1900.0  # a typical prior precision, for the stationary covariance
    cavity: Any = 6.0  # shrinks the gradients' posterior variance
    outlier: Any = 0.1  # 1 / the degrees of freedom of the Student-t noise
    floor_prior: Any = 0.003  # strength of a sparse prior on brightness above the local minimum
    softness: Any = 0.28  # blur of edges, in pixels, that belongs to the scene and not to the kernel
    spread: Any = 0.8  # strength of the covariance in the kernel step ...
    oriented: Any = 0.6  # ... and how much it follows the directions of the image's edges
    whiten: Any = 1.0  # the kernel step weighs frequencies by the Laplacian to this power
    sparsity: Any = 6.0  # slope of the kernel's prior at 0, in standard errors
    knee: Any = 12.0  # where that slope has fallen to a quarter, in standard errors ...
    faint: Any = 0.04  # ... but at least this share of the kernel's peak
    pool: Any = 0.5  # the slope is read from the kernel smoothed over this many pixels
    bias: Any = 0.03  # the standard error is at least this share of the correlation's peak
    momentum: Any = 0.7


class EstimatorParams(NamedTuple):
    """The logarithms of the `Constants` for each kind of scene on (coarse, fine) levels, and three small networks."""

    log_constants: Array
    controller: dict[str, Array]
    pixel_network: dict[str, Array]
    kernel_network: dict[str, Array]


class Problem(NamedTuple):
    """A level on its canvas, the side of the square that the kernel may fill, and the kind of scene."""

    level: Level
    size: Any
    scene: Any


class State(NamedTuple):
    """What one period hands to the next. Brightness is on the level's own scale."""

    kernel: Array
    latent: Array
    residual: Array
    log_slope: Array  # the kernel network's factor on the prior's slope
    doubt: Array  # the standard error of an entry of the kernel
    change: Array  # of the kernel in the last period, relative to its size


def init_params(key: Array) -> EstimatorParams:
    """Constants that work, and networks that change nothing yet."""
    coarse = Constants()
    fine = coarse._replace(contrast=0.028, sigma_floor=0.003, anneal=3.0, restart=0.04, decay=1.1, isotropy=0.67)
    fine = fine._replace(
        precision=3000, softness=0.7, spread=0.72, whiten=0.75, sparsity=11, knee=10, faint=0.02, pool=0.9
    )
    lights = coarse._replace(floor_prior=0.3, sparsity=3, knee=6), fine._replace(floor_prior=0.2, sparsity=5, knee=8)
    table = [(coarse, fine), lights, [constants._replace(floor_prior=1) for constants in lights]]
    keys = jax.random.split(key, 3)
    controller = {"enter": random_weights(keys[0], FACTS, CODE), "leave": jnp.zeros((CODE, len(coarse)))}
    networks = weighing.init_pixel_network(keys[1], CODE), weighing.init_kernel_network(keys[2], CODE)
    return EstimatorParams(jnp.log(np.array(table, np.float32)), controller, *networks)


def control(
    params: EstimatorParams, problem: Problem, unit: Array, state: State, period: Array
) -> tuple[Array, Constants]:
    """A code for the networks, and the constants, both suited to how things stand."""
    level, sharpness = problem.level, jnp.sum(state.kernel**2)
    facts = [
        (period - 2.0) / 2,
        jnp.log(jnp.maximum(level.scale, 0.15)) + 0.7,
        jnp.log(level.noise / unit + 0.02) + 2,
        jnp.log(unit) + 3,
        jnp.log(jnp.maximum(sharpness, 0.005)) + 2.5,
        jnp.log(state.doubt / sharpness + 1e-3) / 1.5 + 3,
        jnp.log(state.change + 1e-3) / 2 + 2,
        jnp.log(level.clipped.sum() / (level.mask.sum() + 1) + 1e-3) / 2 + 2.5,
        level.scale == 1,
    ]
    facts_now = jax.lax.stop_gradient(jnp.concatenate([jnp.stack(facts), jax.nn.one_hot(problem.scene, 3)]))
    code = jax.nn.silu(facts_now @ params.controller["enter"])
    table = jnp.asarray(params.log_constants)[problem.scene, jnp.int32(level.scale > 0.6)]
    return code, Constants(*jnp.exp(table + jnp.tanh(0.3 * code @ params.controller["leave"])))


def _edge_directions(hessian: Array, shape: tuple[int, ...]) -> Array:
    """At each frequency, the image's power in that direction over its power in the average one."""
    angle = np.arctan2(np.fft.fftfreq(shape[0])[:, None], np.fft.rfftfreq(shape[1])).ravel()
    fans = (np.cos(angle - np.pi / 16 * np.arange(16)[:, None]) ** 100 + 1e-9).astype(np.float32)
    strength = (fans / fans.sum(1, keepdims=True)) @ jax.nn.relu(hessian).ravel()
    return ((strength / (strength.mean() + 1e-12) + 1e-3) @ (fans / fans.sum(0))).reshape(hessian.shape)


def update_kernel(
    c: Constants, kernel: Array, sharp: Array, residual: Array, weights: tuple[Array, ...], covariance: Array
) -> tuple[Array, Array]:
    """The kernel's next mean, and the standard error of one of its entries.

    Args:
        c: the constants.
        kernel: the present kernel.
        sharp: the spectrum of the image's mean.
        residual: the blurred image less the model.
        weights: of each residual; of each sharp pixel in the Hessian; and of the prior's slope at each entry.
        covariance: the spectrum of the image's posterior covariance, on the `lag_shape` grid.
    """
    (weight, seen, slope), shape, lags = weights, residual.shape, lag_shape(kernel.shape)
    laplacian, small = op.gradient_power(shape) + 1e-6, op.gradient_power(lags) + 1e-6
    whitening = jnp.exp(c.whiten / 2 * jnp.log(laplacian))
    pairs = jnp.stack([jnp.minimum(weight, jnp.roll(weight, -1, axis)) for axis in (0, 1)])
    weighted = jnp.fft.rfft2(op.gradient_adjoint(pairs * op.gradient(residual)))
    edges = jnp.fft.rfft2(jnp.fft.irfft2(sharp * whitening, shape) * seen)
    fit = kernel_equations((sharp * (whitening**2 / laplacian))[None], weighted[None], edges[None], shape, kernel.shape)
    hessian, pull = fit.hessian / fit.diagonal, fit.pull / fit.diagonal
    error = jnp.maximum(fit.error / fit.diagonal, c.bias * pull.max())

    covariance *= small**c.whiten * _edge_directions(hessian, lags) ** c.oriented
    covariance /= jnp.sum(kernel * filter_kernel(kernel, covariance))
    covariance *= c.spread * jax.nn.relu(jnp.sum(kernel * pull))  # at a spread of 1, the kernel's sum is stationary
    pooled = filter_kernel(kernel, op.gaussian_spectrum(c.pool, lags))
    knee = jnp.maximum(c.knee * error, c.faint * pooled.max())
    target = pull + filter_kernel(kernel, hessian) - slope * c.sparsity * error / (1 + pooled / knee) ** 2
    new = nonnegative_minimum(kernel, hessian + covariance + 1e-6, target, KERNEL_STEPS)
    return kernels.normalise(new + 1e-4 * kernel), error


def as_lights(problem: Problem) -> Level:
    """The problem's level, in the negative if it is ink, which is then lights."""
    return problem.level._replace(grey=jnp.where(problem.scene == INK, 1 - problem.level.grey, problem.level.grey))


def ground(grey: Array, size: Array) -> Array:
    """The smooth local minimum, on which lights stand."""
    return op.smooth(op.local_minimum(op.smooth(grey, 0.8), size), size / 7)


@jax.jit
def prepare(problem: Problem) -> tuple[Level, weighing.Survey, Array]:
    """The level `as_lights`, its survey, and its `ground`."""
    level = as_lights(problem)
    return level, weighing.survey(level, problem.size, problem.scene == LIGHTS), ground(level.grey, problem.size)


def start(level: Level, kernel: AnyArray) -> State:
    """The state before the first period on a prepared level."""
    zeros, kernel = jnp.zeros(level.mask.shape, jnp.float32), jnp.asarray(kernel)
    return State(
        kernel, jnp.asarray(level.grey), zeros, jnp.zeros_like(kernel), 0.02 * jnp.sum(kernel**2), jnp.float32(0.1)
    )


@jax.jit
def run_period(
    params: EstimatorParams, problem: Problem, prepared: tuple[Any, ...], state: State, period: Array
) -> State:
    """`PERIOD` iterations, from a restart."""
    level, surveyed, floor = prepared
    shape, lags = level.mask.shape, lag_shape(state.kernel.shape)
    laplacian, small = op.gradient_power(shape), op.gradient_power(lags)
    unit = contrast(level, surveyed.usable * surveyed.trust)
    code, c = control(params, problem, unit, state, period)
    maps = weighing.weigh_pixels(params.pixel_network, code, surveyed, state.latent, state.residual, problem.size)
    gain = c.contrast / unit
    blurred, floor, sigma = (
        gain * level.grey,
        gain * floor,
        jnp.hypot(c.sigma_floor, c.sigma_share * gain * level.noise),
    )
    soft, soft_small = (op.gaussian_spectrum(c.softness * jnp.maximum(level.scale, 0.7), v) for v in (shape, lags))
    likelihood = (surveyed.usable + 0.003 * level.mask) * jnp.exp(maps.likelihood)
    likelihood /= jnp.sum(likelihood * surveyed.usable + 1e-6) / (surveyed.usable.sum() + 1)
    trust = (surveyed.trust + 0.01) * jnp.exp(maps.trust)
    share = op.smooth(likelihood * trust, problem.size / 7)
    seen = jnp.sqrt(jax.nn.relu(share) + 1e-4)
    slope = jnp.where(within(state.kernel.shape, problem.size), jnp.exp(state.log_slope), 1e4)
    restart, prior, floor_prior = (jnp.exp(part) for part in (maps.restart, maps.gradient_prior / 2, maps.floor_prior))

    def iterate(carry: tuple, age: Array) -> tuple[tuple, None]:
        latent, residual, variance, kernel, ahead, doubt = carry  # `ahead` is the kernel with its momentum
        noise = (sigma * c.anneal ** jax.nn.relu(1 - (period * PERIOD + age) / (0.8 * PERIODS * PERIOD))) ** 2
        typical = jnp.maximum(jnp.sum(likelihood * abs(residual)) / (likelihood.sum() + 1), 1e-6) ** 2 * 1.5
        weight = likelihood / (1 + c.outlier * residual**2 / jnp.maximum(typical, noise))
        energy = op.gradient(latent) ** 2 + variance
        energy += c.isotropy / (1 + c.isotropy) * ((energy[0] + energy[1]) / 2 - energy)
        slack = c.restart * jnp.exp(-c.decay * age) * restart
        stiffness = prior / (energy + 3e-6 + slack)
        anchor = noise * c.floor_prior * floor_prior / (jax.nn.relu(latent - floor) ** 2 + 1e-4 + slack)
        covariance = 1 / (op.power(op.transfer_function(ahead, lags) * soft_small) / noise + c.precision * small)
        cavity = 2 / jnp.mean(small * covariance) - c.precision
        variance = 1 / (stiffness + c.cavity * jax.nn.relu(cavity))

        def resist(image: Array) -> Array:
            return noise * op.gradient_adjoint(stiffness * op.gradient(image)) + anchor * image

        quadratic = Quadratic(resist, 1000 * noise * laplacian, anchor * floor)
        otf = op.transfer_function(ahead, shape) * soft
        latent, residual = weighted_deconvolution(blurred, otf, weight, quadratic, latent, IMAGE_STEPS)

        def move() -> tuple[Array, ...]:
            weights = weight * trust, seen, slope
            new, doubt = update_kernel(
                c, ahead, jnp.fft.rfft2(latent) * soft, residual, weights, covariance * soft_small**2
            )
            return new, kernels.normalise(jax.nn.relu(new + c.momentum * (new - kernel))), doubt

        return (latent, residual, variance, *jax.lax.cond(age >= WARM_UP, move, lambda: (kernel, ahead, doubt))), None

    carry = gain * state.latent, gain * state.residual, jnp.zeros((2, *shape)), state.kernel, state.kernel, state.doubt
    latent, residual, _, kernel, _, doubt = lean_scan(iterate, carry, jnp.arange(PERIOD))[0]
    gate, log_slope = weighing.weigh_kernel(params.kernel_network, code, kernel, jax.lax.stop_gradient(doubt))
    kernel = kernels.normalise(kernel * jnp.exp(gate))
    change = jnp.sum((kernel - state.kernel) ** 2) / jnp.sum(kernel**2)
    return State(kernel, latent / gain, residual / gain, log_slope, doubt, change)


@jax.jit
def fit_level(params: EstimatorParams, problem: Problem, kernel: Array) -> State:
    """`PERIODS` periods on one level, from `kernel`."""
    prepared = prepare(problem)

    def step(state: State, period: Array) -> tuple[State, None]:
        return run_period(params, problem, prepared, state, period), None

    return lean_scan(step, start(prepared[0], kernel), jnp.arange(PERIODS))[0]
