"""What counts as valid input. Shapes and dtypes always raise; values raise unless they are being traced."""

import math
from typing import Any

import jax
import numpy as np

from hqdeblur import kernels
from hqdeblur.core.arrays import AnyArray, namespace
from hqdeblur.limits import MAX_ESTIMATE, MAX_KERNEL, MAX_PIXELS

SAMPLES = 65536  # pixels that are looked at to tell an image's scale
NEGATIVE_SHARE = 0.5  # of a kernel's positive mass; a measured kernel's noise stays far below it


def is_traced(value: Any) -> bool:
    """Whether any array in the pytree belongs to `jit`, `vmap` or `grad`."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(value))


def as_array(value: Any) -> AnyArray:
    """A traced array as it is, and anything else as a NumPy array."""
    return value if isinstance(value, jax.core.Tracer) else np.asarray(value)


def check_layout(image: Any) -> AnyArray:
    """The image as an array, if its shape and dtype are an image's."""
    image = as_array(image)
    if not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] in (1, 3))) or image.size == 0:
        raise ValueError(f"an image's layout must be (H, W), (H, W, 1) or (H, W, 3), but its shape is {image.shape}")
    if not (image.dtype.name in ("uint8", "uint16") or jax.dtypes.issubdtype(image.dtype, np.floating)):
        raise ValueError(f"an image must be uint8, uint16, or floats on the scale 0..1, but it is {image.dtype}")
    if image.shape[0] * image.shape[1] > MAX_PIXELS:
        raise ValueError(f"the image is {image.shape[1]} x {image.shape[0]}, past {MAX_PIXELS // 10**6} megapixels")
    return image


def wrong_scale(image: AnyArray) -> AnyArray:
    """Whether floats are plainly not on the scale 0..1. Lights above white are few, and are not whole numbers."""
    xp = namespace(image)
    if image.dtype.kind == "u":
        return xp.asarray(False)
    step = max(1, math.isqrt(image.shape[0] * image.shape[1] // SAMPLES))
    values = xp.nan_to_num(image[::step, ::step], posinf=0, neginf=0)
    outside = (values > 2) | (values < -0.5)
    return (outside.mean() > 0.25) | (outside.any() & (values == xp.round(values)).all())


def check_image(image: Any) -> AnyArray:
    """`check_layout`, and for a concrete image its scale too."""
    image = check_layout(image)
    if not is_traced(image) and wrong_scale(image):
        low, high = np.nanmin(image), np.nanmax(image)
        raise ValueError(f"floats must be in the range 0..1, not {low:g}..{high:g}: divide values in 0..255 by 255")
    return image


def unusable_kernel(kernel: AnyArray) -> AnyArray:
    """Whether a kernel is not finite, is all zero, or is too negative to be a blur."""
    xp = namespace(kernel)
    return ~(xp.isfinite(kernel).all() & (xp.maximum(-kernel, 0).sum() < NEGATIVE_SHARE * xp.maximum(kernel, 0).sum()))


def check_kernel(kernel: Any) -> AnyArray:
    """A concrete kernel as float32 that sums to 1. A traced one has only its shape checked."""
    kernel = as_array(kernel)
    if kernel.ndim != 2 or kernel.size == 0 or kernel.dtype.kind not in "buif":
        raise ValueError(f"a kernel must be a 2-D array of real numbers, not {kernel.dtype} of shape {kernel.shape}")
    if max(kernel.shape) > MAX_KERNEL:
        raise ValueError(f"the kernel's shape is {kernel.shape}, past the limit of {MAX_KERNEL} px a side")
    if is_traced(kernel):
        return kernel.astype(np.float32)
    kernel = kernel.astype(np.float64)
    if not np.isfinite(kernel).all():
        raise ValueError("the kernel holds NaN or infinite values")
    if unusable_kernel(kernel):
        raise ValueError("the kernel is " + ("too negative to be a blur" if kernel.any() else "all zero"))
    return kernels.normalise(kernel).astype(np.float32)


def check_fits(image: AnyArray, kernel: AnyArray) -> None:
    """Refuses a kernel that is larger than the image, as when the two have been swapped."""
    if any(k > n for k, n in zip(kernel.shape, image.shape)):
        raise ValueError(f"the kernel, of shape {kernel.shape}, is larger than the image, of shape {image.shape}")


def check_kernel_size(size: Any, shape: tuple[int, ...]) -> int:
    """The largest blur to look for in an image of `shape`."""
    if isinstance(size, bool) or not isinstance(size, int | np.integer) or not 1 <= size <= MAX_ESTIMATE:
        raise ValueError(
            f"the size of a kernel to estimate must be a whole number from 1 to {MAX_ESTIMATE}, not {size}"
        )
    if 2 * size > min(shape[:2]):
        raise ValueError(f"cannot estimate a {size}-px kernel from {shape[1]} x {shape[0]} px: it takes twice that")
    return int(size)


def check_mask(mask: Any, image: AnyArray) -> AnyArray | None:
    """The pixels to ignore, as (H, W) booleans."""
    if mask is None:
        return None
    mask = as_array(mask)
    if mask.shape != image.shape[:2]:
        raise ValueError(f"the mask's shape must be the image's {image.shape[:2]}, but it is {mask.shape}")
    return mask.astype(bool)


def unusable_noise(noise: AnyArray) -> AnyArray:
    """Whether a noise level is not a deviation on the scale 0..1."""
    return ~((noise >= 0) & (noise < 1))


def check_noise(noise: Any) -> AnyArray | None:
    """The noise level as a float32 scalar."""
    if noise is None:
        return None
    noise = as_array(noise).astype(np.float32)
    if noise.ndim or (not is_traced(noise) and unusable_noise(noise)):
        raise ValueError(f"noise must be one deviation on the scale 0..1, but it is {noise}")
    return noise


def check_box(name: str, box: Any, image: AnyArray) -> tuple[slice, slice]:
    """The rows and columns of an (x, y, width, height) box, or of the whole image for None."""
    height, width = image.shape[:2]
    if box is None:
        return slice(0, height), slice(0, width)
    if np.shape(box) != (4,) or np.asarray(box).dtype.kind not in "ui":
        raise ValueError(f"{name} must be four whole numbers, x, y, width and height, but it is {box}")
    x, y, w, h = map(int, box)
    if not (0 <= x < x + w <= width and 0 <= y < y + h <= height):
        raise ValueError(f"{name} {x},{y},{w},{h} does not lie inside the {width} x {height} image")
    return slice(y, y + h), slice(x, x + w)
