"""Trains the network that corrects a finished kernel, on what the shipped estimator makes of generated photographs."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from hqdeblur import kernels
from hqdeblur.blind import polish
from hqdeblur.blind.descent import ENOUGH, learned_fit
from hqdeblur.blind.equations import lag_shape
from hqdeblur.training import checkpoints, estimator
from hqdeblur.training.networks import Report, muon
from hqdeblur.weights import shipped

SIDE = estimator.GRIDS[-1][1]  # of each kernel's frame
SAVE_EVERY = 200


class Settings(NamedTuple):
    """The photographs, the optimiser's steps, the kernels in each, the highest learning rate, and the seed."""

    examples: int = 5800
    steps: int = 6000
    batch: int = 8
    learning_rate: float = 0.006
    seed: int = 0


def make_example(rng: np.random.Generator, photographs: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """A stack of the finished kernel, the true one and the planes of the advice; and the advice's facts."""
    problem, start, truth = estimator.last_level(rng, photographs, [(ENOUGH, SIDE)])
    kernel = learned_fit(shipped("finisher"))(problem, start)
    planes, facts = jax.device_get(polish.advise(problem.level, kernel, polish.solve_window(problem.level, kernel)))
    return np.dstack([kernel, kernels.reframe(truth, kernel.shape), planes]), facts


def make_examples(
    photographs: Sequence[np.ndarray], settings: Settings, report: Report, checkpoint: Path | None
) -> tuple[np.ndarray, np.ndarray]:
    """Both parts of every example, stacked. They take most of the time, and are what the checkpoint keeps."""
    count, seed, makers = settings.examples, settings.seed, [*map(shipped, ("estimator", "finisher", "learned"))]
    store = checkpoints.Checkpoint(checkpoint, checkpoints.fingerprint((count, seed), (makers, photographs)))
    empty = np.zeros((count, SIDE, SIDE, 2 + polish.PLANES), "f2"), np.zeros((count, polish.FACTS), "f4")
    done, (stacks, facts) = checkpoints.restore(store, empty)
    for index in range(done, count):
        stacks[index], facts[index] = make_example(np.random.default_rng([seed, index]), photographs)
        if (index + 1) % SAVE_EVERY == 0 or index + 1 == count:
            checkpoints.save(store, index + 1, (stacks, facts))
        report("photographs", index + 1, count, 0.0)
    return stacks, facts


def loss(params: polish.PolisherParams, kernel: Array, advice: polish.Advice, true_otf: Array) -> tuple[Array, Array]:
    """The estimator's cost of the corrected kernel, and its `kernel_errors`."""
    errors = estimator.kernel_errors(polish.correct(params, kernel, advice), true_otf)
    return estimator.cost(errors), errors


def fit(
    params: polish.PolisherParams, stacks: np.ndarray, facts: np.ndarray, settings: Settings, report: Report
) -> polish.PolisherParams:
    """Trains on each example in its eight orientations. The report is a Wiener filter's loss in dB."""
    optimiser, rng = muon(settings.learning_rate, settings.steps), np.random.default_rng(settings.seed)

    def draw(index: np.integer) -> tuple[np.ndarray, polish.Advice, np.ndarray]:
        stack = np.rot90(stacks[index, :: rng.choice([1, -1])], int(rng.integers(4))).astype(np.float32)
        true_otf = estimator.scaled_otf(stack[..., 1], 1, lag_shape((SIDE, SIDE)))
        return stack[..., 0], polish.Advice(stack[..., 2:], facts[index]), true_otf  # type: ignore[arg-type]

    @jax.jit
    def update(params: Any, moments: Any, batch: Any) -> tuple[Any, Any, Array]:
        slopes, errors = jax.lax.map(lambda each: jax.grad(loss, has_aux=True)(params, *each), batch)
        slope = jax.tree.map(lambda leaf: leaf.mean(0), jax.vmap(estimator.clipped)(slopes))
        change, moments = optimiser.update(slope, moments, params)
        return optax.apply_updates(params, change), moments, errors[:, 1]

    moments, ratios = optimiser.init(params), []
    for step in range(settings.steps):
        batch = jax.tree.map(lambda *parts: np.stack(parts), *map(draw, rng.integers(len(facts), size=settings.batch)))
        params, moments, latest = update(params, moments, batch)
        ratios.append(np.asarray(latest))
        report("polisher", step + 1, settings.steps, float(10 * np.nanmean(np.log10(ratios[-SAVE_EVERY:]))))
    return params


def train(
    params: polish.PolisherParams,
    photographs: Sequence[np.ndarray],
    settings: Settings,
    report: Report,
    checkpoint: Path | None = None,
) -> polish.PolisherParams:
    """Trains from `params`. A run resumes from `checkpoint` with the examples that it had made."""
    return fit(params, *make_examples(photographs, settings, report, checkpoint), settings, report)
