"""Conversions of pixels that are not stored as plain, displayable grey or RGB."""

from dataclasses import replace

import imagecodecs
import numpy as np

from hqdeblur.files.picture import Picture, convert


def srgb_profile() -> bytes:
    """An ICC profile of sRGB, the same bytes on every call."""
    profile = imagecodecs.cms_profile("srgb")
    created = bytes.fromhex("07d0 0001 0001 0000 0000 0000")  # 2000-01-01, in place of the present moment
    return profile[:24] + created + profile[36:]


def srgb_curve(linear: np.ndarray) -> np.ndarray:
    """Encode linear light for display (IEC 61966-2-1)."""
    knee = 0.0031308
    return np.where(linear <= knee, 12.92 * linear, 1.055 * np.maximum(linear, knee) ** (1 / 2.4) - 0.055)


def from_cmyk(inks: Picture) -> Picture:
    """Convert a picture whose pixels are four inks to sRGB, through its ICC profile if it has one."""
    cmyk, profile = np.ascontiguousarray(inks.pixels), inks.metadata.icc
    if profile:
        pixels = imagecodecs.cms_transform(cmyk, profile, srgb_profile(), colorspace="cmyk", outcolorspace="rgb")
    else:
        pixels = convert(cmyk, cmyk.dtype, lambda band: (1 - band) * (1 - band[..., 3:]))[..., :3]
    metadata = replace(inks.metadata, icc=srgb_profile() if profile else None)
    return replace(inks, pixels=pixels, metadata=metadata, notes=(*inks.notes, "CMYK is converted to RGB"))


def unmultiplied(pixels: np.ndarray, alpha: np.ndarray) -> np.ndarray:
    """The colour of pixels that were stored multiplied by their alpha."""
    samples = np.dstack([pixels, alpha])
    straight = convert(samples, samples.dtype, lambda band: band / np.where(band[..., -1:] > 0, band[..., -1:], 1))
    return straight[..., :-1].reshape(pixels.shape)
