"""What `deblur` returns."""

import enum
from typing import Any, NamedTuple


class Status(enum.IntFlag):
    """What only the computation can find out. `Status(int(restored.status))` names the bits."""

    NO_BLUR = 1  # the photograph is sharp, or its subject is, and it comes back as it was
    UNTRUSTED_KERNEL = 2  # no kernel could be trusted, and the photograph comes back as it was
    KERNEL_AT_EDGE = 4  # the estimated kernel meets the edge of its frame: give a larger kernel_size
    BAD_INPUT = 8  # under jit, vmap or grad, values that would have raised an error
    ROLLED = 16  # the camera rolled, and each part of the frame was restored with its own kernel


LEFT_ALONE = Status.NO_BLUR | Status.UNTRUSTED_KERNEL


class Restored(NamedTuple):
    """A deblurred image and what was learned on the way: NumPy arrays, or JAX arrays under a transformation.

    Attributes:
        image: float32 on the scale 0..1, of the input's shape.
        kernel: the kernel, given or estimated, scaled to sum to 1. If the camera `ROLLED`, the one at the centre.
        inliers: (H, W), how far each pixel was trusted, from 0 to 1.
        noise: the deviation of the noise, on the scale 0..1.
        status: the int32 bits of a `Status`.
    """

    image: Any
    kernel: Any
    inliers: Any
    noise: Any
    status: Any
