"""The estimator's two small networks: one weighs each pixel of a level, and one each entry of the kernel.

The pixels' network sees only averages over neighbourhoods that grow with the kernel, so what it learned on small blurs
holds for large ones. Both add to a rule of thumb, and an untrained network leaves that rule as it is.

No gradient flows back through their inputs. With that path, the whole loop's gradient is a poorer way downhill.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.blind.equations import filter_kernel, lag_shape
from hqdeblur.blind.levels import Level, observed_gradients
from hqdeblur.core import operators as op
from hqdeblur.core.layers import conv, random_weights
from hqdeblur.core.operators import local_minimum, smooth

BRIGHT = 0.85  # above this, a camera's tone curve has already flattened the highlights
PIXEL_FEATURES, KERNEL_FEATURES, PIXEL_WIDTH, KERNEL_WIDTH = 15, 4, 24, 12


class Survey(NamedTuple):
    """What is measured once on a level. Each is a plane, but for the stack of `features`."""

    usable: Array  # observed and not clipped
    trust: Array  # the rule of thumb for the kernel step
    features: Array


class PixelWeights(NamedTuple):
    """Logarithms of factors for each pixel."""

    likelihood: Array
    trust: Array
    restart: Array
    gradient_prior: Array
    floor_prior: Array


def init_pixel_network(key: Array, code: int) -> dict[str, Array]:
    """Weights that give 0 everywhere."""
    first, second = jax.random.split(key)
    return {
        "enter": random_weights(first, PIXEL_FEATURES, PIXEL_WIDTH),
        "bias": random_weights(second, code, PIXEL_WIDTH, 0.5),
        "leave": jnp.zeros((PIXEL_WIDTH + PIXEL_FEATURES, len(PixelWeights._fields))),
    }


def init_kernel_network(key: Array, code: int) -> dict[str, Array]:
    """Weights that give 0 everywhere."""
    keys = jax.random.split(key, 3)
    return {
        "enter": random_weights(keys[0], 9 * KERNEL_FEATURES, KERNEL_WIDTH, 1.4),
        "middle": random_weights(keys[1], 9 * KERNEL_WIDTH, KERNEL_WIDTH),
        "bias": random_weights(keys[2], code, 2 * KERNEL_WIDTH, 0.3),
        "leave": jnp.zeros((9 * KERNEL_WIDTH, 2)),
    }


def _mean(planes: Array, sigma: Array | float) -> Array:
    """`smooth` for values that cannot be negative, with a result that is safely positive."""
    return jax.nn.relu(smooth(planes, sigma)) + 1e-6


def survey(level: Level, size: Array, lights: Array) -> Survey:
    """Looks for step edges, and for what misleads the kernel step: texture, straight lines, lights and borders."""
    reach = jnp.maximum(0.22 * size, 1)
    slopes, seen = observed_gradients(level)
    energy = op.sum_planes(seen * slopes**2)
    unit = energy.sum() / (level.mask.sum() + 1) + 1e-6
    slopes, energy = seen * slopes / jnp.sqrt(unit), energy / unit
    clipped, bright = jnp.float32(level.clipped > 0.1), jnp.float32(level.peak > BRIGHT)

    # Near 1 around step edges, and near 0 in stripes and texture, whose gradients cancel.
    steps = _mean(jnp.sqrt(op.sum_planes(smooth(slopes, reach) ** 2) + 1e-6), reach)
    steps /= _mean(jnp.sqrt(energy + 1e-6), 1.4 * reach) + 0.01
    average = jnp.average(steps, weights=level.mask + 1e-6)
    steps /= average + 0.84 * jnp.sqrt(jnp.average((steps - average) ** 2, weights=level.mask + 1e-6) + 1e-6)
    detail = (level.grey - smooth(level.grey, reach)) * level.mask / jnp.sqrt(unit)
    tensor = smooth(jnp.stack([slopes[0] ** 2 - slopes[1] ** 2, 2 * slopes[0] * slopes[1], detail**3]), reach)
    local, spread, near, border = _mean(jnp.stack([energy, detail**2, clipped, 1 - level.mask]), reach)

    usable = level.mask * (1 - jnp.where(lights, 1 - local_minimum(1 - bright, jnp.float32(3)), clipped))
    away = smooth(local_minimum(jnp.maximum(usable, 1 - level.mask), 0.35 * size), 1.0).clip(0, 1)
    inside = local_minimum(level.mask, jnp.maximum(0.3 * size + 1, 2))
    features = [
        3 * (steps - 0.7),
        2 * jnp.minimum(level.clipped, 1),
        2 * bright,
        3 * _mean(clipped, 1.5) ** 0.5,
        3 * near**0.5,
        3 * (level.grey - 0.4),
        0.5 * jnp.log(local + 0.02),
        0.5 * jnp.log((_mean(energy, 1.0) + 0.02) / (local + 0.02)),
        3 * jnp.sqrt(tensor[0] ** 2 + tensor[1] ** 2 + 1e-6) / (local + 0.02) - 1,
        jnp.arcsinh(detail / jnp.sqrt(spread + 0.1)),
        jnp.arcsinh(tensor[2] / (spread + 0.1) ** 1.5),
        3 * border,
    ]
    trust = (
        inside * jnp.minimum(steps, 1) ** (clipped.sum() < 0.005 * level.mask.sum()) * jnp.where(lights, away + 0.02, 1)
    )
    return Survey(usable, trust, jnp.stack(features))


def weigh_pixels(
    weights: dict[str, Array], code: Array, surveyed: Survey, latent: Array, residual: Array, size: Array
) -> PixelWeights:
    """The network's factors, from the survey and from how sharp and how well fitted each neighbourhood now is."""
    energy, misfit = op.sum_planes(op.gradient(latent) ** 2), surveyed.usable * residual**2
    energy, misfit = energy / (energy.mean() + 1e-8), misfit / (misfit.mean() + 1e-10)
    first, second, unexplained = _mean(jnp.stack([jnp.sqrt(energy + 1e-4), energy, misfit]), 1 + 0.1 * size)
    now = [
        2 * jnp.log((first + 0.03) / jnp.sqrt(second + 1e-3)) + 1,
        jnp.log(unexplained + 0.1),
        jnp.arcsinh(energy) / 2,
    ]
    features = jax.lax.stop_gradient(jnp.concatenate([surveyed.features, jnp.stack(now)]))
    pixels = features.reshape(PIXEL_FEATURES, -1)
    hidden = jax.nn.relu(weights["enter"].T @ pixels + (code @ weights["bias"])[:, None])
    maps = weights["leave"][:PIXEL_WIDTH].T @ hidden + weights["leave"][PIXEL_WIDTH:].T @ pixels
    return PixelWeights(*4 * jnp.tanh(maps.reshape(-1, *latent.shape) / 4))


def weigh_kernel(weights: dict[str, Array], code: Array, kernel: Array, doubt: Array) -> tuple[Array, Array]:
    """Logarithms of factors for each entry of the kernel, and for its prior's slope. `doubt` is an entry's error."""
    kernel, lags = jax.lax.stop_gradient(kernel), lag_shape(kernel.shape)
    unit = jnp.sum(kernel**2)  # a typical entry on the kernel's path
    near, far = (filter_kernel(kernel, op.gaussian_spectrum(sigma, lags)) / unit for sigma in (1.5, 4.0))
    planes = jnp.arcsinh(jnp.stack([3 * kernel / unit, 0.3 * kernel / doubt, 10 * near, 20 * far], -1))
    first, second = jnp.split(code @ weights["bias"], 2)
    hidden = jax.nn.relu(conv(planes, weights["enter"]) + first)
    hidden = hidden + jax.nn.relu(conv(hidden, weights["middle"]) + second)
    gate, slope = 3 * jnp.tanh(conv(hidden, weights["leave"]).transpose(2, 0, 1) / 9)
    return gate, slope
