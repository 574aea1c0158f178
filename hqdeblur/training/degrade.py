"""Blur and sensor noise on the host, for training pairs and test cases. Images are floats on the scale 0..1."""

import io
import re
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import signal

from hqdeblur import kernels


class Sensor(NamedTuple):
    """What happens to a photograph besides blur. Zero turns each part off.

    Attributes:
        gaussian: the deviation of additive noise.
        poisson: the photons that make white.
        impulse: the share of pixels that turn black or white.
        saturation: how many times white the scene's highlights are, before they blur and clip.
    """

    gaussian: float = 0.0
    poisson: float = 0.0
    impulse: float = 0.0
    saturation: float = 0.0


def parse_noise(text: str) -> tuple[Sensor, Sensor]:
    """The two ends of a noise description, in which each part has one level or a range.

    >>> parse_noise("gaussian:0.01..0.05+impulse:0.02")[1]
    Sensor(gaussian=0.05, poisson=0.0, impulse=0.02, saturation=0.0)
    """
    low, high, number = {}, {}, r"\s*(\d*\.?\d+(?:e-?\d+)?)\s*"
    for part in text.split("+"):
        found = re.fullmatch(rf"\s*({'|'.join(Sensor._fields)}):{number}(?:\.\.{number})?", part)
        if not found or found[1] in low:
            kinds = ", ".join(Sensor._fields)
            raise ValueError(
                f"cannot read the noise {part!r}: write KIND:LEVEL or KIND:LOW..HIGH once each for {kinds}"
            )
        low[found[1]], high[found[1]] = float(found[2]), float(found[3] or found[2])
    ends = Sensor(**low), Sensor(**high)
    if any(max(end.gaussian, end.impulse) >= 1 for end in ends):
        raise ValueError(f"in {text!r}, gaussian and impulse are on the scale 0..1: write 0.02 for 2%")
    return ends


def valid_blur(scene: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The blurred pixels that depend on the scene alone, so that borders are real, and the scene under them."""
    shown = tuple(slice(k - 1 - c, n - c) for n, k, c in zip(scene.shape, kernel.shape, kernels.centre(kernel.shape)))
    return signal.fftconvolve(scene, kernel if scene.ndim == 2 else kernel[..., None], "valid", (0, 1)), scene[shown]


def quantise(image: np.ndarray) -> np.ndarray:
    """Clipped and rounded to 8 bits."""
    return np.round(np.clip(image, 0, 1) * 255).astype(np.uint8)


def through_jpeg(image: np.ndarray, quality: int) -> np.ndarray:
    """An 8-bit image as it comes back from a JPEG file."""
    file = io.BytesIO()
    Image.fromarray(image).save(file, "JPEG", quality=quality)
    return np.asarray(Image.open(file))


def degrade(scene: np.ndarray, kernel: np.ndarray, sensor: Sensor, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """An 8-bit photograph of `scene`, as floats, and the sharp image that it should restore to."""
    if sensor.saturation:
        scene = scene + (sensor.saturation - 1) * np.clip((scene - 0.85) / 0.15, 0, 1) ** 2
    blurred, sharp = valid_blur(scene, kernel)
    if sensor.poisson:
        blurred = rng.poisson(np.clip(blurred, 0, None) * sensor.poisson) / sensor.poisson
    if sensor.gaussian:
        blurred = blurred + sensor.gaussian * rng.standard_normal(blurred.shape)
    if sensor.impulse:
        blurred = np.where(rng.random(blurred.shape) < sensor.impulse, rng.integers(0, 2, blurred.shape), blurred)
    return (quantise(blurred) / 255).astype(np.float32), np.minimum(sharp, 1)
