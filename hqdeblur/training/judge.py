"""Fits the judge: it runs the contest on generated photographs, and learns to predict each candidate's merit."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hqdeblur.blind import contest, descent, estimate, judge, levels
from hqdeblur.blind.equations import lag_shape
from hqdeblur.core.layers import random_weights
from hqdeblur.training import checkpoints
from hqdeblur.training.camera import shoot
from hqdeblur.training.estimator import kernel_errors, scaled_otf
from hqdeblur.training.networks import Report
from hqdeblur.weights import shipped

MOST_LEVELS, MOST_CANDIDATES, FEATURES, HIDDEN = 3, 14, 45, 24
STEPS, DECAY = 800, 0.005  # the weights' decay was chosen by cross-validation
NIGHTS = 0.6  # more than the estimator sees: candidates disagree most among lamps
MERITS = (-4.0, 8.0)  # past these, only the sign matters

_errors = jax.jit(kernel_errors)


def true_merits(candidates: Sequence[descent.Candidate], kernel: np.ndarray) -> np.ndarray:
    """How far each candidate lowers `kernel_errors` below a delta's, given the true `kernel` at full resolution."""
    true_otf = scaled_otf(kernel, candidates[0].scale, lag_shape((judge.FRAME,) * 2))
    errors = np.array([_errors(each, true_otf) for each in judge.on_trial(candidates)]) + np.array([0.05, 0])
    return (6 * np.log10(errors[0] / errors[1:])).clip(*MERITS) @ (0.3, 0.7)


def contest_table(rng: np.random.Generator, photographs: Sequence[np.ndarray]) -> np.ndarray:
    """For one photograph, (judged levels, candidates, `judge.evidence` and the true merit), with NaN in the gaps."""
    kind = rng.random()
    span = 0 if kind < 0.1 else rng.uniform(2.5, 12) if kind < 0.3 else rng.uniform(12, 40)
    enlarged = rng.choice([1, 1, 1.5, 2]) if span > 12 else 1
    shot = shoot(rng, photographs, int(enlarged * rng.integers(200, 340)), enlarged * span, NIGHTS)
    pyramid = levels.pyramid(levels.finest_level(shot.blurred))
    bound = max(estimate.SHARE * len(shot.blurred), 1.15 * enlarged * span)
    rounds = contest.compete(pyramid, bound, lambda _, candidates: true_merits(candidates, shot.kernel), lambda _: None)
    last_on_each_level = {candidates[0].scale: (candidates, merits) for candidates, merits in rounds}
    table = np.full((MOST_LEVELS, MOST_CANDIDATES, FEATURES + 1), np.nan, np.float32)
    for place, (scale, (candidates, merits)) in zip(table, reversed(last_on_each_level.items())):
        place[: len(merits)] = np.column_stack([judge.evidence(pyramid(scale), candidates, {}), merits])
    return table


def fit(table: np.ndarray) -> judge.JudgeParams:
    """Robust regression on (..., candidates, features + 1), in which NaN marks a candidate that was not there.

    Differences between the candidates of one level count extra, since those decide the choice.
    """
    table = table[np.isfinite(table[..., 0, -1])]
    present = np.isfinite(table[..., -1])
    features, merits = np.nan_to_num(table[..., :-1]), np.nan_to_num(table[..., -1])
    scaling = features[present].mean(0), features[present].std(0) + 1e-3
    network = {"enter": random_weights(jax.random.key(0), FEATURES, HIDDEN, 0.6), "direct": jnp.zeros(FEATURES)}
    weights = network | {"bias": jnp.zeros(HIDDEN), "leave": jnp.zeros(HIDDEN)}, jnp.zeros(())

    def loss(weights: tuple[Any, jax.Array]) -> jax.Array:
        error = present * (judge.merit(judge.JudgeParams(*scaling, *weights), jnp.asarray(features)) - merits)
        within = present * (error - error.sum(1, keepdims=True) / present.sum(1, keepdims=True))
        decay = sum(
            share * jnp.sum(weights[0][name] ** 2) for name, share in [("enter", 3), ("leave", 1), ("direct", 0.3)]
        )
        return jnp.sum(optax.huber_loss(error) + 2 * optax.huber_loss(within)) / present.sum() + DECAY * decay

    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, STEPS))

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        change, moments = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    return judge.JudgeParams(*scaling, *jax.lax.scan(step, (weights, optimiser.init(weights)), length=STEPS)[0][0])


def train(
    photographs: Sequence[np.ndarray], count: int, seed: int, report: Report, checkpoint: Path | None = None
) -> judge.JudgeParams:
    """Fits a judge of the shipped estimator on `count` photographs. The report is the best candidate's mean merit."""
    store = checkpoints.Checkpoint(
        checkpoint,
        checkpoints.fingerprint(
            (count, seed), ([shipped(name) for name in ("estimator", "understudy", "finisher")], photographs)
        ),
    )
    empty = np.full((count, MOST_LEVELS, MOST_CANDIDATES, FEATURES + 1), np.nan, np.float32)
    done, table = checkpoints.restore(store, empty)
    for index in range(done, count):
        table[index] = contest_table(np.random.default_rng([seed, index]), photographs)
        checkpoints.save(store, index + 1, table)
        report("photographs", index + 1, count, float(np.nanmax(table[: index + 1, 0, :, -1], 1).mean()))
    return fit(table)
