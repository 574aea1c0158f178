"""Network layers on (H, W, C) features. A layer's weights are one matrix."""

import jax
import jax.numpy as jnp
from jax import Array


def random_weights(key: Array, inputs: int, outputs: int, gain: float = 1.0) -> Array:
    """An (inputs, outputs) matrix that scales the deviation of its input by about `gain`."""
    return jax.random.normal(key, (inputs, outputs)) * gain / inputs**0.5


def conv(features: Array, weights: Array) -> Array:
    """A 3x3 convolution with (9 * inputs, outputs) weights, in the features' dtype."""
    filters = weights.astype(features.dtype).reshape(3, 3, features.shape[-1], -1)
    layout = ("NHWC", "HWIO", "NHWC")
    return jax.lax.conv_general_dilated(features[None], filters, (1, 1), "SAME", dimension_numbers=layout)[0]


def mix(features: Array, weights: Array) -> Array:
    """A 1x1 convolution, in the features' dtype."""
    return features @ weights.astype(features.dtype)


def fold(features: Array) -> Array:
    """Halves the resolution by moving each 2x2 block into the channels."""
    h, w, c = features.shape
    return features.reshape(h // 2, 2, w // 2, 2, c).transpose(0, 2, 1, 3, 4).reshape(h // 2, w // 2, 4 * c)


def unfold(features: Array) -> Array:
    """The inverse of `fold`."""
    h, w, c = features.shape
    return features.reshape(h, w, 2, 2, c // 4).transpose(0, 2, 1, 3, 4).reshape(2 * h, 2 * w, c // 4)


def squash(values: Array) -> Array:
    """The identity near zero, levelling off at 4: it keeps outliers from swamping a network's input."""
    return values * jax.lax.rsqrt(1 + values * values / 16)


def log_rms(values: Array, weight: Array) -> Array:
    """The logarithm of a weighted root mean square, finite on flat images."""
    return 0.5 * jnp.log(jnp.sum(weight * values * values) / (jnp.sum(weight) + 1) + 1e-7)
