"""A photograph in memory: its pixels, and what must go back into the file with them."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

# Conversions go a band of rows at a time, so that none makes a second float copy of a large photograph.
BAND_ROWS = 128

SizeCheck = Callable[[int, int], None]
"""Called by a decoder with the width and height in the header, before it decodes. It raises to refuse."""


@dataclass(frozen=True)
class Metadata:
    """What a file says about its pixels."""

    exif: bytes | None = field(default=None, repr=False)
    """From the byte-order mark on, without JPEG's `Exif` prefix."""
    icc: bytes | None = field(default=None, repr=False)
    xmp: bytes | None = field(default=None, repr=False)
    dpi: tuple[float, float] | None = None
    linear: bool = False
    """The pixels are linear light with sRGB's primaries, and get the sRGB curve when they are written."""
    format: str | None = None
    """The name of the format that was read."""
    native: dict[str, Any] = field(default_factory=dict, repr=False)
    """Records that only that format can hold, under names that its module chooses."""
    native_colour: bool = False
    """Those records declare a colour space other than sRGB, and no ICC profile stands in for them."""


@dataclass(frozen=True, eq=False)
class Picture:
    """A photograph the way up that a viewer shows it. NumPy takes it for its `pixels`."""

    pixels: np.ndarray
    """`(H, W)` or `(H, W, 3)`: uint8, uint16 or float, as in the file."""
    alpha: np.ndarray | None = None
    """`(H, W)` opacity of the same type. The pixels are not multiplied by it."""
    spare: np.ndarray | None = None
    """`(H, W, N)` channels of a TIFF that are neither colour nor opacity, such as saved selections."""
    metadata: Metadata = field(default_factory=Metadata)
    notes: tuple[str, ...] = ()
    """What the file held that this picture does not."""

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.pixels, dtype=dtype, copy=copy)

    @property
    def mask(self) -> np.ndarray | None:
        """The fully transparent pixels, for `deblur(mask=)`, or None if there are none."""
        return None if self.alpha is None or self.alpha.all() else self.alpha == 0

    def map(self, function: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Apply `function` to the pixels and to each channel that goes with them."""
        alpha, spare = (None if plane is None else function(plane) for plane in (self.alpha, self.spare))
        return replace(self, pixels=function(self.pixels), alpha=alpha, spare=spare)

    def crop(self, x: int, y: int, width: int, height: int) -> Self:
        """The part whose top left corner is `x` pixels from the left and `y` from the top."""
        return self.map(lambda plane: plane[y : y + height, x : x + width])

    def samples(self) -> np.ndarray:
        """The pixels with alpha as their last channel, as files store them."""
        return np.ascontiguousarray(self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha]))


def split_alpha(samples: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Part grey, grey + alpha, RGB or RGBA samples into pixels and alpha."""
    samples = np.atleast_3d(samples)
    channels = samples.shape[2]
    return samples[..., :3] if channels >= 3 else samples[..., 0], samples[..., -1] if channels in (2, 4) else None


def white(dtype: DTypeLike) -> float:
    """The sample value that stands for white."""
    return float(np.iinfo(np.dtype(dtype).str).max) if np.issubdtype(dtype, np.integer) else 1.0


def convert(
    samples: np.ndarray, dtype: DTypeLike, curve: Callable[[np.ndarray], np.ndarray] | None = None
) -> np.ndarray:
    """The same brightness in another type, through `curve` on the 0..1 scale. Integers are clipped and rounded.

    >>> convert(np.array([-0.1, 0.5, 1.2]), np.uint8)
    array([  0, 128, 255], dtype=uint8)
    """
    if samples.dtype == dtype and curve is None:
        return samples
    converted = np.empty(samples.shape, dtype)
    for top in range(0, len(samples), BAND_ROWS):
        band = samples[top : top + BAND_ROWS].astype(np.float32) / white(samples.dtype)
        if curve is not None:
            band = curve(band)
        if converted.dtype.kind == "u":
            band = np.rint(np.nan_to_num(band).clip(0, 1) * white(dtype))
        converted[top : top + BAND_ROWS] = band
    return converted
