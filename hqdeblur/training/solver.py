"""Trains the default solver end to end, on examples that are made on the device."""

import functools
import itertools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hqdeblur.core.canvas import Canvas
from hqdeblur.solvers import learned
from hqdeblur.training import checkpoints, mistakes, synthetic
from hqdeblur.training.networks import Report, muon

SAVE_EVERY = 100
KERNELS = 3000  # generated ones in the bank, each used in eight orientations
LEAST_ERROR = 2e-5  # keeps the easiest examples from outweighing the rest

type Example = tuple[Canvas, Array, Array]  # as `synthetic.sample` makes it
type Loss = Callable[[learned.LearnedParams, Example], tuple[Array, Array]]  # what to lower, and the PSNR


class Settings(NamedTuple):
    """The defaults are those of the shipped weights, and want a GPU.

    Attributes:
        steps: of the optimiser.
        batch: crops in each step.
        side: of a crop, a multiple of 8.
        learning_rate: the highest.
        longest_blur: in pixels, up to a half of `side`.
        estimated: photographs on which the kernel estimator is run. Its errors make up half of the wrong kernels.
        soft: the share of photographs that are also shown enlarged, as soft as those of many megapixels.
        seed: of the banks and the examples.
    """

    steps: int = 30000
    batch: int = 16
    side: int = 192
    learning_rate: float = 0.005
    longest_blur: float = 52
    estimated: int = 0
    soft: float = 0.15
    seed: int = 0


def shown(values: Array) -> Array:
    """Values as they are scored. Above white only a trace counts, so that lights are still pulled the right way."""
    return 0.7 * jnp.minimum(values, 1) + 0.3 * learned.tone(values)


def error(canvas: Canvas, result: Array, target: Array) -> Array:
    """The mean squared error of (..., 3, H, W) planes, over the observed pixels."""
    return jnp.sum(canvas.mask * (result - target) ** 2, (-3, -2, -1)) / (3 * canvas.mask.sum())


def decibels(squared_error: Array) -> Array:
    """The PSNR, levelling off at `LEAST_ERROR`."""
    return -10 * jnp.log10(squared_error + LEAST_ERROR)


def loss(params: learned.LearnedParams, example: Example) -> tuple[Array, Array]:
    """Negative PSNR: of the last stage, a little of the one that `fast` ends on, and a trace of the others."""
    canvas, sharp, grey = example
    latents = learned.run_stages(params, canvas, len(params.stages), grey)[1]
    scores = decibels(error(canvas, shown(latents), shown(sharp)))
    return -(scores[-1] + 0.06 * scores[learned.fast_count(params) - 1] + 0.025 * scores[:-1].sum()), scores[-1]


def kernels_beside(checkpoint: Path) -> Path:
    """Where the estimator's kernels are kept while they are made."""
    return checkpoint.with_name(f"{checkpoint.name}.kernels")


def make_banks(
    photographs: Sequence[np.ndarray], settings: Settings, report: Report, checkpoint: Path | None
) -> synthetic.Banks:
    """The frames and kernels that the examples are made of."""
    rng, count = np.random.default_rng(settings.seed), min(KERNELS, settings.steps * settings.batch)
    pairs = [synthetic.kernel_pair(rng, settings.longest_blur) for _ in range(count)]
    if settings.estimated:
        kept = checkpoint and kernels_beside(checkpoint)
        real = mistakes.estimated_pairs(
            photographs, settings.estimated, settings.longest_blur, settings.seed, report, kept
        )
        for true, found in itertools.islice(itertools.cycle(real), max(count, len(real))):
            pairs.append((true, true + rng.uniform(0.3, 1) * (found - true)))  # a larger photograph errs less
    return synthetic.make_banks(rng, photographs, pairs, settings.side, settings.soft)


def make_optimiser(settings: Settings) -> optax.GradientTransformation:
    """Muon, with a guard against the rare example whose gradient explodes."""
    clipped = optax.chain(optax.clip_by_global_norm(1.0), muon(settings.learning_rate, settings.steps))
    return optax.apply_if_finite(clipped, 100)


@functools.partial(jax.jit, static_argnums=(0, 1))
def update(
    settings: Settings, loss: Loss, params: Any, moments: Any, banks: synthetic.Banks, step: int
) -> tuple[Any, Any, Array]:
    """One step on a new batch: the parameters, the optimiser's state, and the batch's PSNR."""
    keys = jax.random.split(jax.random.fold_in(jax.random.key(settings.seed), step), settings.batch)
    examples = jax.vmap(lambda key: synthetic.sample(key, banks, settings.side))(keys)

    def objective(params: Any) -> tuple[Array, Array]:
        return jax.tree.map(jnp.mean, jax.vmap(lambda example: loss(params, example))(examples))

    slope, score = jax.grad(objective, has_aux=True)(params)
    change, moments = make_optimiser(settings).update(slope, moments, params)
    return optax.apply_updates(params, change), moments, score


def train(
    params: learned.LearnedParams,
    photographs: Sequence[np.ndarray],
    settings: Settings,
    report: Report,
    checkpoint: Path | None = None,
    loss: Loss = loss,
) -> learned.LearnedParams:
    """Trains from `params` on 8-bit colour `photographs`, and resumes from `checkpoint` if it exists."""
    if settings.side % 8 or not 4 <= settings.longest_blur <= settings.side / 2:
        raise ValueError("the side must be a multiple of 8, and the longest blur from 4 pixels to a half of the side")
    banks = make_banks(photographs, settings, report, checkpoint)
    store = checkpoints.Checkpoint(checkpoint, checkpoints.fingerprint(settings, (params, photographs)))
    done, (params, moments) = checkpoints.restore(store, (params, make_optimiser(settings).init(params)))
    scores = []
    for step in range(done, settings.steps):
        params, moments, score = update(settings, loss, params, moments, banks, step)
        scores.append(score)
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == settings.steps:
            if not np.isfinite(jax.device_get(scores)).any():
                raise ValueError("training diverged: start again at a lower learning rate")
            checkpoints.save(store, step + 1, (params, moments))
            report("solver", step + 1, settings.steps, float(np.nanmean(jax.device_get(scores))))
            scores = []
    return params
