"""Array types, and the conventions for pixel values and axis order.

Code that prepares an image is written once against `namespace`. It then runs in NumPy on concrete arrays, where a new
size costs no compilation, and in `jax.numpy` under a transformation.
"""

import functools
from typing import TYPE_CHECKING, Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Complex, Float

type AnyArray = Any  # a NumPy or a JAX array; the result is of the same library
if TYPE_CHECKING:  # a static checker can follow neither the shapes nor which of the two libraries is in use
    type Planes = Any
    type Plane = Any
    type Spectrum = Any
    type Scalar = Any
else:
    Planes = Float[Array | np.ndarray, "channels height width"]
    Plane = Float[Array | np.ndarray, "height width"]
    Spectrum = Complex[Array | np.ndarray, "height frequencies"]
    Scalar = Float[Array | np.ndarray, ""] | np.floating | float

BLACK, WHITE = 0.004, 0.99  # within an 8-bit level of 0 and two of 1, a pixel has probably been clipped


def stored(values: Any) -> Any:
    """The same arrays, computed once and kept. XLA's CPU backend would else compute them anew inside each use.

    It fuses across an `optimization_barrier`, but not across a branch that it cannot foresee.
    """

    def through_branch(values: Any) -> Any:
        zeros = functools.partial(jax.tree.map, jnp.zeros_like)
        return jax.lax.cond(jax.lax.optimization_barrier(True), lambda values: values, zeros, values)

    return jax.lax.platform_dependent(values, cpu=through_branch, default=lambda values: values)


def namespace(*arrays: Any) -> Any:
    """`jax.numpy` if any of the arrays is JAX's, or else `numpy`."""
    return jnp if any(isinstance(array, jax.Array) for array in arrays) else np


def to_unit(image: AnyArray) -> AnyArray:
    """uint8, uint16 or float pixels as float32 on the scale 0..1."""
    values = image.astype(np.float32)
    return values / np.float32(np.iinfo(image.dtype).max) if image.dtype.kind == "u" else values


def to_planes(image: AnyArray) -> AnyArray:
    """A user's (H, W) or (H, W, C) image as float32 (C, H, W) planes."""
    return to_unit(image[None] if image.ndim == 2 else image.transpose(2, 0, 1))


def from_planes(planes: AnyArray, ndim: int) -> AnyArray:
    """The inverse of `to_planes`, for an image that had `ndim` axes."""
    return planes[0] if ndim == 2 else planes.transpose(1, 2, 0)


def to_power(values: AnyArray, exponent: float) -> AnyArray:
    """`values ** exponent`, mirrored below zero, and with a finite slope there."""
    return values if exponent == 1 else values * namespace(values).maximum(abs(values), 1e-9) ** (exponent - 1)


def is_white(values: AnyArray) -> AnyArray:
    """Where the sensor saturated. A float image that goes on past 1 was not clipped there."""
    return (values > WHITE) & ~is_above_white(values)


def is_above_white(values: AnyArray) -> AnyArray:
    """Where a float image has recorded more than white."""
    return values >= 2 - WHITE


def is_black(values: AnyArray) -> AnyArray:
    """Where the signal was cut off at zero."""
    return abs(values) < BLACK
