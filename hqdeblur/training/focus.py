"""Trains the network that tells an unshaken photograph, even one of shallow focus, from a blurred one."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import optax
from jax import Array

from hqdeblur.blind import focus, levels
from hqdeblur.training import checkpoints
from hqdeblur.training.camera import shoot
from hqdeblur.training.networks import Report, muon
from hqdeblur.training.scenes import log_uniform

SAVE_EVERY = 100
SHOWINGS = 8  # of each photograph, on average: making one costs more than learning from it
SPANS = (3, 48)  # pixels of blur


class Settings(NamedTuple):
    """The optimiser's steps, the photographs in each, the highest learning rate, and the seed."""

    steps: int = 6000
    batch: int = 12
    learning_rate: float = 0.004
    seed: int = 0


def loss(params: focus.FocusParams, planes: Array, seen: Array, unshaken: Array) -> tuple[Array, Array]:
    """The cross-entropy on one photograph, and whether the network was right."""
    total, weight = focus.votes(params, planes, seen)
    return optax.sigmoid_binary_cross_entropy(total / weight, unshaken), (total > 0) == unshaken


def train(
    params: focus.FocusParams,
    photographs: Sequence[np.ndarray],
    settings: Settings,
    report: Report,
    checkpoint: Path | None = None,
) -> focus.FocusParams:
    """Trains from `params`, and resumes from `checkpoint` if it exists. The report is the percentage judged rightly."""
    steps, batch, learning_rate, seed = settings
    optimiser, shots = muon(learning_rate, steps), dict[int, np.ndarray]()
    store = checkpoints.Checkpoint(checkpoint, checkpoints.fingerprint(settings, (params, photographs)))
    done, (params, moments) = checkpoints.restore(store, (params, optimiser.init(params)))

    def example(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, bool]:
        index = int(rng.integers(steps * batch // SHOWINGS + 2))
        unshaken, own = index % 2 == 0, np.random.default_rng([seed, 0, index])
        if index not in shots:
            shots[index] = shoot(own, photographs, focus.SIDE, 0 if unshaken else log_uniform(own, *SPANS)).blurred
        turned = np.rot90(shots[index][:: rng.choice([1, -1])], int(rng.integers(4)))
        (planes,), (seen,) = focus.pieces(levels.finest_level(turned))
        return planes, seen, unshaken

    @jax.jit
    def update(params: Any, moments: Any, examples: tuple[Array, ...]) -> tuple[Any, Any, Array]:
        slopes, right = jax.lax.map(lambda each: jax.grad(loss, has_aux=True)(params, *each), examples)
        change, moments = optimiser.update(jax.tree.map(lambda slope: slope.mean(0), slopes), moments, params)
        return optax.apply_updates(params, change), moments, right.mean()

    scores = []
    for step in range(done, steps):
        rng = np.random.default_rng([seed, 1, step])
        params, moments, right = update(params, moments, tuple(map(np.stack, zip(*map(example, [rng] * batch)))))
        scores.append(float(right))
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
            checkpoints.save(store, step + 1, (params, moments))
            report("focus", step + 1, steps, 100 * float(np.mean(scores)))
            scores = []
    return params
