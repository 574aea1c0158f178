"""`fit_kernel`: the whole pyramid as one pure function, with static sizes and counts."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur import checks
from hqdeblur.blind import learned, levels
from hqdeblur.core.arrays import to_unit
from hqdeblur.core.canvas import canvas_shape
from hqdeblur.core.noise import range_gain
from hqdeblur.weights import shipped


@jax.jit(static_argnames="size")
def _fit(params: learned.EstimatorParams, patch: Array, size: int) -> Array:
    gain = range_gain(to_unit(jnp.nan_to_num(patch, posinf=0).max()))
    finest, kernel, factor = levels.finest_level(patch, gain=gain), jnp.asarray(levels.first_kernel()), 1.0
    for scale in levels.scales(size):
        level, span = levels.shrink(finest, scale), math.ceil(size * scale)
        level = levels.on_canvas(level, canvas_shape(level.mask.shape, (span, span)))
        room = (span | 1) + 4
        problem = learned.Problem(level, jnp.float32(room), jnp.int32(levels.PLAIN))
        kernel = learned.fit_level(params, problem, levels.zoom(kernel, factor, room)).kernel
        factor = levels.STEP
    return levels.centred(kernel, size)


def fit_kernel(patch: Any, size: int = 31, params: learned.EstimatorParams | None = None) -> Array:
    """The (size, size) kernel for which `patch ~ blur(sharp, kernel)`, with its centroid on its centre.

    It works under `jit`, `vmap` and `grad`, with `size` static. It uses all of the patch, and judges nothing:
    `estimate_kernel` chooses the patch and the size, and `deblur` says whether the kernel can be trusted.

    Args:
        patch: an image as `deblur` takes it, at least twice `size` on each side.
        size: the kernel's side. Leave room: what lies farther than half of it from the centroid is cut off.
        params: the estimator's weights, in place of the shipped ones.
    """
    patch = checks.check_image(patch)
    size = checks.check_kernel_size(size, patch.shape)
    return _fit(shipped("estimator") if params is None else params, patch, size)
