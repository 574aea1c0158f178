"""A small residual U-Net whose blocks are modulated by a code vector. Its sizes are read from its weights."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core.arrays import stored
from hqdeblur.core.layers import conv, fold, mix, random_weights, unfold

BLOCK_LEVELS = {"encode0": 0, "encode1": 1, "middle": 2, "decode1": 1, "decode0": 0}
FINER_LAYERS: tuple[str, ...] = ("enter", "leave", "down0", "up0")  # and the blocks above the coarsest level
FINER_LAYERS += tuple(f"{name}_{n}" for name, level in BLOCK_LEVELS.items() if level < 2 for n in ("first", "second"))


def init_unet(key: Array, inputs: int, outputs: int, widths: Sequence[int], code_size: int) -> dict[str, Array]:
    """Random weights for `inputs` and `outputs` planes, with `widths` channels at 1/2, 1/4 and 1/8 resolution."""
    fine, medium, coarse = widths
    shapes = {
        "enter": (9 * 4 * inputs, fine, 1.0),
        "leave": (9 * fine, 4 * outputs, 0.02),
        "down0": (4 * fine, medium, 1.0),
        "down1": (4 * medium, coarse, 1.0),
        "up1": (coarse, 4 * medium, 0.5),
        "up0": (medium, 4 * fine, 0.5),
    }
    weights = {"leave_bias": jnp.zeros(4 * outputs), "memory": jnp.zeros(fine)}
    for name, level in BLOCK_LEVELS.items():
        width = widths[level]
        shapes[f"{name}_first"], shapes[f"{name}_second"] = (9 * width, width, 1.4), (9 * width, width, 0.3)
        shapes[f"{name}_film"] = (code_size, 2 * width, 0.1)
        weights[f"{name}_film_bias"] = jnp.zeros(2 * width)
    keys = jax.random.split(key, len(shapes))
    return weights | {name: random_weights(key, *shape) for key, (name, shape) in zip(keys, shapes.items())}


def empty_memory(weights: dict[str, Array], shape: tuple[int, ...], dtype: jax.typing.DTypeLike) -> Array:
    """The memory that `unet` starts from, on planes of `shape`."""
    return jnp.zeros((shape[0] // 2, shape[1] // 2, len(weights["memory"])), dtype)


def unet(weights: dict[str, Array], planes: Array, memory: Array, code: Array) -> tuple[Array, Array]:
    """Maps (inputs, H, W) planes to (outputs, H, W) planes and the next call's memory, in the memory's dtype."""
    dtype = memory.dtype

    def block(name: str, x: Array) -> Array:
        gain, bias = jnp.split((code @ weights[f"{name}_film"] + weights[f"{name}_film_bias"]).astype(dtype), 2)
        return x + conv(jax.nn.relu(conv(x, weights[f"{name}_first"]) * (1 + gain) + bias), weights[f"{name}_second"])

    planes = stored(planes.astype(dtype))  # or they are computed unvectorised, in the transpose
    fine = conv(fold(planes.transpose(1, 2, 0)), weights["enter"])
    fine = block("encode0", fine + memory * jax.nn.sigmoid(weights["memory"]).astype(dtype))
    medium = block("encode1", mix(fold(fine), weights["down0"]))
    coarse = block("middle", mix(fold(medium), weights["down1"]))
    medium = block("decode1", medium + unfold(mix(coarse, weights["up1"])))
    fine = block("decode0", fine + unfold(mix(medium, weights["up0"])))
    maps = unfold(conv(fine, weights["leave"]) + weights["leave_bias"].astype(dtype))
    return stored(maps.transpose(2, 0, 1).astype(jnp.float32)), 8 * jnp.tanh(fine / 8)
