"""Grey training examples for the stage-wise trainer. A source maps an index to an example, always the same one."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from hqdeblur import kernels
from hqdeblur.core.canvas import GUARD, Canvas, canvas_shape, make_canvas, pad_to
from hqdeblur.core.noise import noise_level
from hqdeblur.metrics import psnr
from hqdeblur.training.degrade import Sensor, degrade
from hqdeblur.training.scenes import misjudged

SPANS = (6, 28)  # of the generated shakes, in pixels


class Example(NamedTuple):
    """A problem, and its (1, H, W) answer on the same canvas."""

    canvas: Canvas
    sharp: np.ndarray


type Source = Callable[[int], Example]


def score(latent: jax.Array, example: Example) -> jax.Array:
    """The PSNR of a latent image on the observed pixels. What `deblur` would clip away counts for little."""
    shown = jnp.clip(latent, 0, 1)
    return psnr(shown + 0.05 * (example.sharp < 1) * (latent - shown), example.sharp, example.canvas.mask)


def batch(source: Source, indices: Iterable[int]) -> Example:
    """Examples stacked on a new first axis."""
    return jax.tree.map(lambda *leaves: np.stack(leaves), *map(source, indices))


def random_window(rng: np.random.Generator, shape: Sequence[int], size: Sequence[int]) -> tuple[slice, ...]:
    """A window of `size`, or all there is, anywhere in an array of `shape`."""
    starts = [int(rng.integers(max(n - side, 0) + 1)) for n, side in zip(shape, size)]
    return tuple(slice(start, start + side) for start, side in zip(starts, size))


def _example(blurred: np.ndarray, kernel: np.ndarray, sharp: np.ndarray, shape: tuple[int, ...]) -> Example:
    canvas = make_canvas(blurred, kernel.astype(np.float32), noise_level(blurred), shape=shape)
    return Example(canvas, pad_to(sharp[None].astype(np.float32), np.ones(sharp.shape), shape)[0])


def synthetic(
    scenes: Sequence[np.ndarray], noise: tuple[Sensor, Sensor], side: int, seed: int, wrong: float = 0
) -> Source:
    """Crops of sharp grey `scenes` with a new shake each, and a noise level between the ends of `noise`.

    Each fills a canvas of `side` pixels. With saturation, a third of the crops are chosen for the lights in them.
    The share `wrong` of the examples come with an inexact kernel.
    """
    if min(side, *(n for scene in scenes for n in scene.shape)) < 64:
        raise ValueError("training needs images, and a canvas, of at least 64 pixels a side")

    def source(index: int) -> Example:
        rng = np.random.default_rng([seed, index])
        scene, kernel = scenes[int(rng.integers(len(scenes)))], kernels.shake(rng, rng.uniform(*SPANS), softness=0.5)
        tries = 3 if noise[1].saturation and index % 3 == 0 else 1
        crops = [scene[random_window(rng, scene.shape, [side - GUARD - 1] * 2)] for _ in range(tries)]
        crop = np.rot90(max(crops, key=lambda crop: np.diff(crop > 0.92).sum()), int(rng.integers(4)))
        level = rng.uniform()
        sensor = Sensor(*(low + level * (high - low) for low, high in zip(*noise)))
        blurred, sharp = degrade(crop, kernel, sensor, rng)
        return _example(blurred, misjudged(rng, kernel) if rng.random() < wrong else kernel, sharp, (side, side))

    return source


def in_turn(sources: Sequence[Source]) -> Source:
    """Examples from each of the sources in turn."""
    return lambda index: sources[index % len(sources)](index)


def recorded(triples: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], side: int, seed: int) -> Source:
    """Crops of grey (blurred, kernel, sharp) triples, on a canvas of `side` pixels or as the kernels need."""
    widest = max(max(kernel.shape) for _, kernel, _ in triples)
    shape = max((side, side), canvas_shape((widest, widest), (widest, widest)))

    def source(index: int) -> Example:
        blurred, kernel, sharp = triples[index % len(triples)]
        size = [n - k - GUARD for n, k in zip(shape, kernel.shape)]
        window = random_window(np.random.default_rng([seed, index]), blurred.shape, size)
        return _example(blurred[window], kernel, sharp[window], shape)

    return source
