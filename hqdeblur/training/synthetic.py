"""Training examples for the default solver: banks of images and kernels from the host, degraded on the device."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from PIL import Image
from scipy import fft

from hqdeblur import kernels
from hqdeblur.core import operators as op
from hqdeblur.core.canvas import Canvas
from hqdeblur.core.noise import noise_level
from hqdeblur.training import scenes

FRAME = (320, 480)  # a smaller photograph is enlarged to this, and a larger one is cropped
TO_YCC = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)


class Banks(NamedTuple):
    """(N, H, W, 3) 8-bit frames; (M, 2, S, S) true kernels, each with a wrong estimate of it; and their radii."""

    frames: Array
    kernels: Array
    radii: Array


class Draws:
    """Random scalars and fields, each from a key of its own."""

    def __init__(self, key: Array) -> None:
        self._scalars = iter(jax.random.uniform(jax.random.fold_in(key, 0), (96,)))
        self._keys = iter(jax.random.split(jax.random.fold_in(key, 1), 8))

    def uniform(self, low: float = 0.0, high: float = 1.0) -> Array:
        return low + (high - low) * next(self._scalars)

    def log_uniform(self, low: float, high: float) -> Array:
        return jnp.exp(self.uniform(np.log(low), np.log(high)))

    def chance(self, probability: float | Array) -> Array:
        return self.uniform() < probability

    def index(self, count: int) -> Array:
        return jnp.minimum(self.uniform(0, count).astype(int), count - 1)

    def key(self) -> Array:
        return next(self._keys)


def kernel_pair(rng: np.random.Generator, longest: float) -> tuple[np.ndarray, np.ndarray]:
    """A blur of up to `longest` pixels, and a wrong estimate of it on the same frame."""
    span = scenes.log_uniform(rng, 4, longest) if rng.random() < 0.5 else min(rng.uniform(10, 32), longest)
    kernel = np.pad(kernels.delta() if rng.random() < 0.025 else scenes.any_blur(rng, span), 1)
    return kernel, scenes.misjudged(rng, kernel)


def make_banks(
    rng: np.random.Generator,
    photographs: Sequence[np.ndarray],
    pairs: Sequence[tuple[np.ndarray, ...]],
    side: int,
    soft: float,
) -> Banks:
    """Frames for crops of `side` pixels, a share `soft` of them enlarged too, and some drawn; and the `pairs`."""
    shape, frames = (max(side, FRAME[0]), max(side, FRAME[1])), []
    for photograph in photographs:
        image = Image.fromarray(photograph.swapaxes(0, 1) if len(photograph) > photograph.shape[1] else photograph)
        least = max(shape[0] / image.height, shape[1] / image.width, 1)
        for zoom in [least] + [least * rng.uniform(1.3, 3)] * (rng.random() < soft):
            size = np.minimum(np.array(shape[::-1]) / zoom, image.size)
            corner = rng.integers(0, np.array(image.size) - size + 1)
            frames.append(np.asarray(image.resize(shape[::-1], Image.Resampling.BICUBIC, (*corner, *(corner + size)))))
    frames += [(scenes.page if i % 3 else scenes.shapes)(rng, shape) for i in range(len(frames) // 15)]
    bank = kernels.stack_kernels([kernel for pair in pairs for kernel in pair])
    radii = [max(max(kernel.shape) for kernel in pair) // 2 for pair in pairs]
    return jax.device_put(Banks(np.stack(frames), bank.reshape(-1, 2, *bank.shape[1:]), np.array(radii)))  # type: ignore[arg-type]


def jpeg(image: Array, strength: Array) -> Array:
    """(3, H, W) planes after JPEG's quantisation, with its standard tables scaled by `strength`."""
    _, height, width = image.shape
    dct, order = fft.dct(np.eye(8, dtype=np.float32), norm="ortho", axis=0), np.add.outer(np.arange(8), np.arange(8))
    tables = np.stack([np.minimum(10 + 1.1 * order**2, 105)] + 2 * [np.minimum(17 + 5 * order**2, 99)])
    step = jnp.maximum(jnp.round(strength * tables), 1)[:, None, :, None, :] / 255
    with jax.default_matmul_precision("highest"):
        blocks = jnp.tensordot(TO_YCC, image, 1).reshape(3, height // 8, 8, width // 8, 8)
        kept = jnp.round(jnp.einsum("ai,bj,chiwj->chawb", dct, dct, blocks) / step) * step
        return jnp.tensordot(np.linalg.inv(TO_YCC), jnp.einsum("ai,bj,chawb->chiwj", dct, dct, kept), 1).reshape(
            image.shape
        )


def _tied(planes: Array, when: Array) -> Array:
    return jnp.where(when, planes[:1], planes)


def _turned(draw: Draws, planes: Array) -> Array:
    """Square planes in any of their eight orientations."""
    for axis in (1, 2):
        planes = jnp.where(draw.chance(0.5), jnp.flip(planes, axis), planes)
    return jnp.where(draw.chance(0.5), planes.swapaxes(1, 2), planes)


def _scene(draw: Draws, frames: Array, side: int) -> Array:
    """A crop, flipped and toned at random. One in four is a night scene, and one in ten has blown-out daylight."""
    corner = [draw.index(len(frames)), *(draw.index(n - side + 1) for n in frames.shape[1:3]), jnp.int32(0)]
    scene = jax.lax.dynamic_slice(frames, corner, (1, side, side, 3))[0].transpose(2, 0, 1) / 255.0
    scene = _turned(draw, jnp.where(draw.chance(0.25), scene[::-1], scene))
    scene = jnp.where(draw.chance(0.3), draw.uniform(0.4, 1) * scene ** draw.log_uniform(0.7, 1.6), scene)

    night = scene ** draw.uniform(1, 2.5) * draw.log_uniform(1, 2.2)
    highlights = draw.log_uniform(0.2, 8) * jnp.clip((scene - draw.uniform(0.8, 0.98)) / 0.1, 0, 1) ** 2
    night += highlights
    (rows, columns), share = jnp.indices((side, side)), draw.uniform(0, 0.7)
    for row, column, size, lit, *tint in jax.random.uniform(draw.key(), (12, 7)):
        glow = jnp.exp(-((rows - row * side) ** 2 + (columns - column * side) ** 2) / (0.7 + 3 * size**2) ** 2)
        night += (lit < share) * 1.5 * 30**lit * (0.5 + jnp.stack(tint)[:, None, None]) * glow
    kind = draw.uniform()
    return jnp.select([kind < 0.25, kind < 0.35], [night, scene + highlights], scene)


def _noisy(draw: Draws, blurred: Array, grey: Array, exact: Array) -> Array:
    """Gaussian, correlated or shot noise, clipping and JPEG."""
    noise = soft = _tied(jax.random.normal(draw.key(), blurred.shape), grey)
    for axis in (1, 2):
        soft = (soft + sum(op.neighbours(soft, axis))) / 2
    noise = jnp.where(~exact & draw.chance(0.1), 0.45 * noise + 0.4 * soft, noise)
    sigma = jnp.where(draw.chance(0.5), draw.log_uniform(0.001, 0.02), draw.log_uniform(0.007, 0.08)) * draw.chance(
        0.87
    )
    shot = draw.chance(0.15) / draw.log_uniform(80, 8000)
    image = jnp.clip(blurred + noise * jnp.sqrt(jnp.where(shot > 0, 0.1, 1) * sigma**2 + shot * blurred), 0, 1)
    return jnp.where(~exact & draw.chance(0.15), _tied(jpeg(image, draw.log_uniform(0.06, 0.6)), grey), image)


def _damaged(draw: Draws, image: Array, grey: Array) -> Array:
    """Impulses, dead lines and spots, and rounding to 8 bits."""
    side, together = image.shape[-1], grey | draw.chance(0.3)
    hit, value = (_tied(jax.random.uniform(draw.key(), image.shape), together) for _ in range(2))
    density = draw.chance(0.3) * jnp.where(
        draw.chance(0.7), draw.log_uniform(0.003, 0.08), draw.log_uniform(0.03, 0.45)
    )
    image = jnp.where(hit < density, jnp.where(draw.chance(0.7), jnp.round(value), value), image)
    rows, columns = jnp.indices((side, side))
    spot = jnp.hypot(rows - draw.index(side), columns - draw.index(side)) < draw.uniform(0, 5)
    dead = spot | (rows == draw.index(side)) | (columns == draw.index(side))
    image = jnp.where(draw.chance(0.04) & dead, jnp.round(draw.uniform()), image)
    return jnp.clip(jnp.where(draw.chance(0.93), jnp.round(image * 255) / 255, image), 0, 1)


def sample(key: Array, banks: Banks, side: int) -> tuple[Canvas, Array, Array]:
    """One example of `side` pixels: its canvas, the (3, H, W) sharp scene, and 1 if its channels are one grey image.

    One in five follows the blur model exactly. The rest may have a soft lens, be blurred in linear light and then
    gamma-encoded, be compressed, or come with a wrong kernel: that is what suits the solver to real photographs.
    """
    draw, shape = Draws(key), (side, side)
    grey, exact, row = draw.chance(0.45), draw.chance(0.2), draw.index(len(banks.kernels))
    sharp = _scene(draw, banks.frames, side)
    sharp = jnp.where(grey, jnp.sum(TO_YCC[0][:, None, None] * sharp, 0), sharp)
    gamma = jnp.where(~exact & draw.chance(0.2), draw.uniform(1.2, 2.3), 1.0)
    sharp = jnp.where(gamma > 1, jnp.minimum(sharp, 40 ** (1 / gamma)), sharp)
    lens = ~exact & draw.chance(0.15)
    sharp = jnp.where(lens, jnp.maximum(op.smooth(sharp, draw.uniform(0.4, 1.1)), 1e-6), sharp)
    true_otf, wrong_otf = op.transfer_function(_turned(draw, banks.kernels[row]), shape)
    blurred = jnp.maximum(op.convolve(sharp**gamma, true_otf), 0) ** (1 / gamma)
    image = _damaged(draw, _noisy(draw, blurred, grey, exact), grey)

    top, left, bottom, right = (jnp.minimum(banks.radii[row] + draw.index(8), side // 2 - 8) for _ in range(4))
    pixels = jnp.arange(side)
    rows, columns = jnp.clip(pixels, top, side - 1 - bottom), jnp.clip(pixels, left, side - 1 - right)
    seen = (rows == pixels)[:, None] & (columns == pixels)
    image = image[:, rows][:, :, columns]
    otf = jnp.where(~exact & draw.chance(jnp.where(gamma > 1, 0.7, 0.3)), wrong_otf, true_otf)
    return Canvas(image, jnp.float32(seen), otf, noise_level(image.transpose(1, 2, 0), ~seen)), sharp, jnp.float32(grey)
