"""Shaken photographs as a camera makes them, for training and judging the kernel estimator."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.training import scenes
from hqdeblur.training.degrade import quantise, through_jpeg, valid_blur
from hqdeblur.training.examples import random_window
from hqdeblur.training.scenes import log_uniform


class Shot(NamedTuple):
    """An 8-bit photograph, its kernel, and the sharp image as floats."""

    blurred: np.ndarray
    kernel: np.ndarray
    sharp: np.ndarray


def _view(rng: np.random.Generator, photographs: Sequence[np.ndarray], side: int) -> np.ndarray:
    """A part of a photograph or a drawing, at some magnification, as (H, W, 3) floats."""
    kind = rng.random()
    draw = scenes.page if kind < 0.07 else scenes.shapes if kind < 0.11 else None
    source = draw(rng, (side, side)) if draw else photographs[int(rng.integers(len(photographs)))]
    least = side / min(source.shape[:2])
    zoom = max(least, rng.choice([0.6, 1, 1, 1, log_uniform(rng, 0.7, 2.2)]))
    part = source[random_window(rng, source.shape, [round(side / zoom)] * 2)]
    view = np.asarray(Image.fromarray(part).resize((side, side), Image.Resampling.LANCZOS), np.float32) / 255
    return np.rot90(view[:: rng.choice([1, -1])], int(rng.integers(4)))


def _shallow(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    """The light with only a subject in focus, which lies where there is detail to focus on."""
    side, grey = len(light), np.atleast_3d(np.minimum(light, 1)).mean(2)
    detail = ndimage.gaussian_filter(abs(ndimage.gaussian_laplace(grey, 1)), side / 12)
    nearness = ndimage.gaussian_filter(rng.normal(size=grey.shape), side / 8)
    nearness = nearness / nearness.std() + 0.7 * detail / (detail.std() + 1e-9)
    edge, result = np.quantile(nearness, rng.uniform(0.35, 0.8)), light
    if apart := rng.random() < 0.4:  # the subject stands before something else, and its outline is sharp
        light = light[::-1, ::-1]
    radius = log_uniform(rng, 1.8, 8)
    for share, threshold in [(1, edge)] if apart else [(0.5, edge), (1, edge - rng.uniform(0.2, 0.8))]:
        disc = kernels.disc(share * radius)
        behind = valid_blur(np.pad(light, [(len(disc) // 2,) * 2] * 2 + [(0, 0)] * (light.ndim - 2), "edge"), disc)[0]
        cover = ndimage.gaussian_filter(np.float32(nearness < threshold), 0.6 if apart else 6)
        result = result + (behind - result) * (cover if light.ndim == 2 else cover[..., None])
    return np.maximum(result, 0)


def _develop(rng: np.random.Generator, light: np.ndarray, gamma: float, shoulder: bool) -> np.ndarray:
    """Sensor noise, the tone curve, the camera's own processing, and impulses."""
    deviation = log_uniform(rng, 0.0005, 0.012) if rng.random() < 0.72 else log_uniform(rng, 0.008, 0.04)
    values = _tone(light, gamma, shoulder)
    noise = rng.standard_normal(values.shape, np.float32)
    if gamma > 1 and rng.random() < 0.3:
        noise = 1.5 * ndimage.gaussian_filter(noise, 0.7, axes=(0, 1))
    values = values + deviation * noise
    if gamma > 1 and rng.random() < 0.2:
        values += rng.uniform(0, 0.7) * (values - ndimage.gaussian_filter(values, 1.0, axes=(0, 1)))
    image = quantise(values)
    if gamma > 1 and rng.random() < 0.8:
        image = through_jpeg(image, int(rng.integers(70, 99)))
    elif rng.random() < 0.3:
        hit = rng.random(image.shape) < log_uniform(rng, 0.003, 0.05)
        image = np.where(hit, 255 * rng.integers(0, 2, image.shape), image).astype(np.uint8)
    return image


def _tone(light: np.ndarray, gamma: float, shoulder: bool) -> np.ndarray:
    values = np.maximum(light, 0) ** (1 / gamma)
    return np.where(values > 0.7, 0.7 + 0.3 * np.tanh((values - 0.7) / 0.3), values) if shoulder else values


def shoot(
    rng: np.random.Generator, photographs: Sequence[np.ndarray], side: int, span: float, nights: float = 0.4
) -> Shot:
    """A random `side`-pixel photograph of one of the 8-bit colour `photographs`, blurred over `span` pixels (0: sharp).

    The share `nights` have lamps at night, and many of the rest have blown-out highlights. Half are blurred in
    linear light and then gamma-encoded, and in a quarter the kernel changes across the frame. Half have a soft lens,
    and some shallow focus. Both belong to the scene and not to the kernel.
    """
    soft = rng.random() < 0.5
    kernel = scenes.any_blur(rng, span, 0.55 if soft else 0.9) if span else kernels.delta()
    gamma = 1.0 if rng.random() < 0.5 else rng.uniform(1.4, 2.3)
    light = _view(rng, photographs, side + len(kernel) - 1)
    highlights = log_uniform(rng, 0.5, 20) * np.clip((light - rng.uniform(0.8, 0.95)) / 0.1, 0, 1) ** 2
    if rng.random() < nights:
        light = (light ** rng.uniform(1, 2) * log_uniform(rng, 0.25, 1.3)) ** gamma + highlights * (rng.random() < 0.6)
        light += scenes.lamps(rng, light.shape) * (rng.random() < 0.75)
    else:
        light = (light * rng.choice([1, 1, rng.uniform(0.4, 1.5)])) ** gamma + highlights * (rng.random() < 0.4)
    light = (light.mean(2) if rng.random() < 0.35 else light).astype(np.float32)
    light = scenes.through_lens(rng, light) if soft else light
    light = _shallow(rng, light) if rng.random() < (0.15 if span else 0.6) else light
    blurred, sharp = valid_blur(light, kernel)
    if span and rng.random() < 0.25:
        other = kernels.normalise(scenes.warped(rng, kernel, 0.08))
        ramp = np.linspace(0, 1, side, dtype=np.float32).reshape(-1, *[1] * (light.ndim - 1))
        blurred, kernel = blurred * ramp + valid_blur(light, other)[0] * (1 - ramp), (kernel + other) / 2
    shoulder = gamma > 1 and rng.random() < 0.5
    truth = np.minimum(_tone(sharp, gamma, shoulder), 1).astype(np.float32)
    return Shot(_develop(rng, blurred, gamma, shoulder), kernel, truth)
