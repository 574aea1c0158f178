"""Network layers on (H, W, C) features. A layer's weights are one matrix."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core.operators import sum_planes

WIDE = 24  # channels, from which Winograd's convolution pays on a CPU
# B', G and A' of F(6, 3), in the notation of Lavin and Gray 2016: interpolation at 0, the points, and infinity
_POINTS = (1, -1, 2, -2, 0.5, -0.5)
_SCALES = (-2 / 9, -2 / 9, 1 / 90, 1 / 90, 32 / 45, 32 / 45)
_INPUT_ROWS = (
    (1, 0, -5.25, 0, 5.25, 0, -1, 0),
    (0, 1, 1, -4.25, -4.25, 1, 1, 0),
    (0, -1, 1, 4.25, -4.25, -1, 1, 0),
    (0, 0.5, 0.25, -2.5, -1.25, 2, 1, 0),
    (0, -0.5, 0.25, 2.5, -1.25, -2, 1, 0),
    (0, 2, 4, -2.5, -5, 0.5, 1, 0),
    (0, -2, 4, 2.5, -5, -0.5, 1, 0),
    (0, -1, 0, 5.25, 0, -5.25, 0, 1),
)
_FILTER_ROWS = ((1, 0, 0), *((s, s * p, s * p * p) for s, p in zip(_SCALES, _POINTS)), (0, 0, 1))
_OUTPUT_ROWS = tuple((int(i == 0), *(p**i for p in _POINTS), int(i == 5)) for i in range(6))


def random_weights(key: Array, inputs: int, outputs: int, gain: float = 1.0) -> Array:
    """An (inputs, outputs) matrix that scales the deviation of its input by about `gain`."""
    return jax.random.normal(key, (inputs, outputs)) * gain / inputs**0.5


def _conv(features: Array, filters: Array, *layout: str) -> Array:
    return jax.lax.conv_general_dilated(features, filters, (1, 1), "SAME", dimension_numbers=layout)  # type: ignore[arg-type]


def _direct(features: Array, filters: Array) -> Array:
    return _conv(features[None], filters, "NHWC", "HWIO", "NHWC")[0]


def _combine(matrix: Sequence[Sequence[float]], parts: Sequence[Array]) -> list[Array]:
    return [sum_planes([factor * part for factor, part in zip(row, parts) if factor]) for row in matrix]


def _winograd(features: Array, filters: Array) -> Array:
    """`_direct` with 4/9 of the multiplications: six rows of output come from eight convolutions along rows."""
    height, width, _ = features.shape
    padded = jnp.pad(features, [(1, 1 + -height % 6), (0, 0), (0, 0)])
    rows = _combine(_INPUT_ROWS, [padded[start : len(padded) - 7 + start : 6] for start in range(8)])
    products = [_direct(row, taps[None]) for row, taps in zip(rows, _combine(_FILTER_ROWS, list(filters)))]
    return jnp.stack(_combine(_OUTPUT_ROWS, products), 1).reshape(-1, width, filters.shape[-1])[:height]


@jax.custom_jvp
def _conv3x3(features: Array, filters: Array) -> Array:
    if features.shape[-1] < WIDE or features.dtype != jnp.float32:
        return _direct(features, filters)
    return jax.lax.platform_dependent(features, filters, cpu=_winograd, default=_direct)


@_conv3x3.defjvp
def _conv3x3_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The usual derivative, in the layouts whose transposes are NHWC and HWIO.

    Inside a loop, XLA's CPU backend has a fast convolution for those alone: `grad` is 15 times slower without this.
    """
    (features, filters), (d_features, d_filters) = primals, tangents
    by_features = _conv(d_features[None], filters.swapaxes(2, 3), "NHWC", "HWOI", "NHWC")[0]
    by_filters = _conv(features.transpose(2, 0, 1)[..., None], d_filters.transpose(2, 0, 1, 3), "CHWN", "IHWO", "HWNC")
    return _conv3x3(features, filters), by_features + by_filters[:, :, 0]


def conv(features: Array, weights: Array) -> Array:
    """A 3x3 convolution with (9 * inputs, outputs) weights, in the features' dtype."""
    return _conv3x3(features, weights.astype(features.dtype).reshape(3, 3, features.shape[-1], -1))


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
