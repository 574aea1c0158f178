"""The noise level and the range of a photograph, measured once for all of its tiles."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur.core.arrays import AnyArray, is_black, is_white, namespace, to_planes

SAMPLES = 16384  # windows that the median is taken over, whatever the image's size
QUIETEST = 1e-3  # about the deviation of rounding to 8 bits
GAUSSIAN_MAD = 0.6745  # the median of |x| for a unit Gaussian
NEAR = 0.3  # how far from the median, as a share of it, a response still takes part in its derivative


@jax.custom_jvp
def _ranked_by_bits(sizes: Array, rank: Array) -> Array:
    """XLA sorts slowly on a CPU, so the answer is found bit by bit: these floats are ordered as their bits are."""
    bits = jax.lax.bitcast_convert_type(sizes.astype(jnp.float32), jnp.int32)

    def settle(index: int, known: Array) -> Array:
        trial = known | jnp.int32(2**30) >> jnp.int32(index)
        return jnp.where(jnp.sum(bits < trial) <= rank, trial, known)

    return sizes[jnp.argmax(bits == jax.lax.fori_loop(0, 31, settle, jnp.int32(0)))]


@_ranked_by_bits.defjvp
def _ranked_jvp(primals: tuple[Array, Array], tangents: tuple[Array, Array]) -> tuple[Array, Array]:
    """The slope is shared among the `NEAR` sizes, since any step of a useful length hands the rank on among them.

    On the one that holds the rank, it would be a spike that outweighs the rest of an image's gradient.
    """
    sizes, value = primals[0], _ranked_by_bits(*primals)
    near = (sizes >= (1 - NEAR) * value) & (sizes <= (1 + NEAR) * value)
    return value, jnp.sum(tangents[0], where=near) / jnp.maximum(near.sum(), 1)


def ranked(sizes: AnyArray, rank: AnyArray) -> AnyArray:
    """`sort(sizes)[rank]` for sizes that are not negative."""
    return np.partition(sizes, rank)[rank] if namespace(sizes, rank) is np else _ranked_by_bits(sizes, rank)


def noise_level(
    image: AnyArray, ignored: AnyArray | None = None, gain: AnyArray = 1.0, *, strict: bool = True
) -> AnyArray:
    """The deviation of the noise in `gain * image`, from the median response to a mixed second difference.

    The 3x3 filter (Immerkær's) is blind to smooth shading, and blur leaves little else. Windows that hold a clipped,
    ignored or non-finite pixel do not count, so salt-and-pepper noise does not inflate the figure.

    Args:
        image: (H, W) or (H, W, C), of any dtype that `deblur` takes.
        ignored: (H, W), true on pixels to leave out.
        gain: the factor that fills the range, from `range_gain`.
        strict: false leaves a window out only if its middle pixel is clipped, so that outliers do raise the figure.
    """
    xp = namespace(image, ignored)
    height, width = image.shape[:2]
    if min(height, width) < 3:
        return xp.float32(QUIETEST)
    step = max(3, math.isqrt(height * width // SAMPLES))
    response, usable = 0.0, True
    for row, down in enumerate((1, -2, 1)):
        for column, across in enumerate((1, -2, 1)):
            grid = slice(row, height - 2 + row, step), slice(column, width - 2 + column, step)
            values = xp.nan_to_num(to_planes(image[grid]), posinf=0, neginf=0) * gain
            usable = usable & (True if ignored is None else ~ignored[grid])
            if strict or row == column == 1:
                usable = usable & ~is_white(values) & ~is_black(values)
            response = response + down * across * values
    sizes, count = xp.where(usable, xp.abs(response), xp.inf).ravel(), xp.sum(usable)
    median = xp.where(count > 0, ranked(sizes, count // 2), 0)
    return xp.maximum(median / (6 * GAUSSIAN_MAD), QUIETEST).astype(xp.float32)  # 6 is the filter's norm


def range_gain(peak: AnyArray) -> AnyArray:
    """The power of two that brings an image whose brightest pixel is `peak` nearest to white, without passing it.

    The solvers expect the range to be filled: this makes 12-bit data in a 16-bit file the same as any other.

    >>> float(range_gain(4095 / 65535)), float(range_gain(0.5)), float(range_gain(3.0))
    (16.0, 1.0, 1.0)
    """
    xp = namespace(peak)
    exponent = xp.frexp(xp.where(peak > 0, xp.maximum(peak, 2.0**-16), 0.5))[1]
    return xp.ldexp(xp.float32(1), xp.maximum(-exponent, 0))
