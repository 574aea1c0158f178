"""Tells, without any kernel, whether some part of a photograph is in focus and unshaken.

Shake blurs everything. Shallow focus spares the subject, and a kernel that fits the background would spoil that. A
small network rates each place, and says how much that place can tell.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import ndimage

from hqdeblur.blind.levels import Level
from hqdeblur.core.layers import conv, fold, random_weights, squash

SIDE, CELL = 160, 8  # pixels: of what the network sees at once, and of each place that it rates
PLANES, WIDTHS = 4, (16, 32, 48)
SAY = 3.0  # the logarithm of a place's weight lies within this of 0, so a speck cannot outvote a frame


class FocusParams(NamedTuple):
    """Two convolutions at each of 1/2, 1/4 and 1/8 resolution, their biases, and the layer that rates."""

    layers: dict[str, Array]
    biases: dict[str, Array]
    leave: Array


def init_params(key: Array) -> FocusParams:
    """Untrained weights."""
    sizes: dict[str, tuple[int, int]] = {}
    for level, (before, width) in enumerate(zip((PLANES, *WIDTHS), WIDTHS)):
        sizes |= {f"down{level}": (9 * 4 * before, width), f"again{level}": (9 * width, width)}
    keys = jax.random.split(key, len(sizes))
    layers = {name: random_weights(key, *size, 1.2) for key, (name, size) in zip(keys, sizes.items())}
    return FocusParams(layers, {name: jnp.zeros(size[1]) for name, size in sizes.items()}, jnp.zeros((WIDTHS[-1], 2)))


def pieces(level: Level) -> tuple[np.ndarray, np.ndarray]:
    """The network's input for each square of `SIDE` pixels, and which of its places were observed."""
    detail = level.grey - ndimage.uniform_filter(level.grey, 7)
    unit = np.sqrt(ndimage.uniform_filter(detail**2, 15).clip(0) + 1e-5)
    clear = ndimage.minimum_filter(level.mask, 2 * CELL)  # the rim of a filled hole is sharp
    planes = np.dstack([detail / unit, np.log(unit) + 3.5, 3 * level.grey - 1.5, 2 * level.clipped, clear])
    planes = np.pad(planes, [*((0, -side % SIDE) for side in clear.shape), (0, 0)])
    squares = planes.reshape(len(planes) // SIDE, SIDE, -1, SIDE, PLANES + 1).swapaxes(1, 2)
    squares = squares.reshape(-1, SIDE, SIDE, PLANES + 1)
    return squares[..., :-1], squares[:, CELL // 2 :: CELL, CELL // 2 :: CELL, -1]


@jax.jit
def votes(params: FocusParams, planes: Array, seen: Array) -> Array:
    """For one of the `pieces`, the weighted sum of its places' log odds, and the sum of their weights."""

    def layer(name: str, features: Array) -> Array:
        return jax.nn.relu(conv(features, params.layers[name]) + params.biases[name])

    features = squash(planes)
    for level in range(len(WIDTHS)):
        features = layer(f"down{level}", fold(features))
        features += layer(f"again{level}", features)
    rating, say = jnp.unstack(features @ params.leave, axis=-1)
    weight = seen * jnp.exp(SAY * jnp.tanh(say / SAY))
    return jnp.stack([jnp.sum(weight * rating), weight.sum() + 1e-6])


def log_odds(params: FocusParams, level: Level) -> float:
    """The log odds that a level at full resolution is unshaken, and in focus somewhere."""
    total, weight = np.sum([votes(params, *piece) for piece in zip(*pieces(level))], 0)
    return float(total / weight)
