"""The photograph of --demo, as an unsteady hand would have taken it."""

import numpy as np

from hqdeblur import kernels
from hqdeblur.core.operators import blur
from hqdeblur.files.picture import Picture, convert

SEED = 3
SPAN = 19  # pixels
NOISE = 0.005  # a camera at low ISO


def shaken(sharp: Picture) -> Picture:
    """An 8-bit picture with camera shake and sensor noise, the same on every call."""
    rng = np.random.default_rng(SEED)
    blurred = np.asarray(blur(convert(sharp.pixels, np.float32), kernels.shake(rng, SPAN)))
    return Picture(convert(blurred + rng.normal(0, NOISE, blurred.shape), np.uint8))
