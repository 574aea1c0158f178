"""The blur over a whole frame: one kernel, or one for each place if the camera rolled."""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from hqdeblur.blind import estimate, forms, motion, roll
from hqdeblur.blind.frame import frame_of
from hqdeblur.result import LEFT_ALONE, Status
from hqdeblur.tiling import Progress


class Field(NamedTuple):
    """What a tiled solver needs to know of the blur.

    Attributes:
        kernel: at the centre.
        status: the verdict on it.
        kernel_at: gives the kernel at a row and a column from the centre.
        reach: the shape that holds the longest of them.
        stride: how far apart two places may be, and share a kernel.
        gamma: the blur is taken to be linear in this power of the photograph.
    """

    kernel: Any
    status: Status
    kernel_at: Callable[[np.ndarray], Any]
    reach: tuple[int, ...]
    stride: float
    gamma: float


def uniform(kernel: Any, gamma: float, status: Status | None = None) -> Field:
    """The same kernel everywhere."""
    return Field(kernel, status or Status(0), lambda place: kernel, kernel.shape, math.inf, gamma)


def find(
    image: np.ndarray,
    ignored: np.ndarray | None,
    gain: float,
    size: int | None,
    progress: Progress,
    method: str,
    may_roll: bool,
    gamma: float | None,
) -> Field:
    """The field of a checked photograph, whose blur is no longer than `size`. A `gamma` of None is estimated too."""
    region = estimate.look_at(image, ignored, gain)
    kernel, status, hint, shown = estimate.estimate(region, size, method, progress, gamma)
    gamma = gamma or shown
    if not may_roll or size == 1 or min(image.shape[:2]) < roll.SMALLEST:
        return uniform(kernel, gamma, status)
    found = roll.find_motion(frame_of(image, ignored, gain, region), kernel if hint is None else hint, size, progress)
    if found is None:
        return uniform(kernel, gamma, status)
    kernel_at, longest = functools.partial(motion.kernel_at, found), motion.longest(found, image.shape, 0.99)
    centre = forms.framed(kernel_at(np.zeros(2)), size)
    status = status & ~LEFT_ALONE | Status.ROLLED
    return Field(centre, status, kernel_at, (longest, longest), motion.stride(found), gamma)
