"""Fits the judge: it runs the estimator on generated photographs, and learns to predict what each candidate gains."""

import functools
from collections.abc import Sequence
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
import optax

from hqdeblur.api import deblur
from hqdeblur.blind import descent, estimate, judge, levels
from hqdeblur.metrics import aligned_psnr
from hqdeblur.training import checkpoints
from hqdeblur.training.camera import shoot
from hqdeblur.training.networks import Report
from hqdeblur.weights import shipped

SIDE, MOST_CANDIDATES, FEATURES = 256, 4, 22
DECAY = 2.0  # of the weights; chosen by cross-validation
GAINS = (-3.0, 6.0)  # dB; past these, only the sign matters


def trial(rng: np.random.Generator, photographs: Sequence[np.ndarray]) -> np.ndarray:
    """For one photograph, a row for each candidate: its `judge.evidence`, then the dB that it really gains."""
    shot = shoot(rng, photographs, SIDE, 0 if rng.random() < 0.1 else rng.uniform(5, 38))
    pyramid = functools.cache(functools.partial(levels.shrink, levels.finest_level(shot.blurred)))
    tables = []

    def rate(level: levels.Level, candidates: list[descent.Candidate]) -> np.ndarray:
        sharp = levels.resize(np.atleast_3d(shot.sharp).mean(2), float(level.scale))
        restored = [deblur(level.grey.clip(0, 1), levels.centred(c.kernel, 57), method="fast") for c in candidates]
        gains = np.array([aligned_psnr(each.image, sharp) for each in restored]) - aligned_psnr(level.grey, sharp)
        tables.append(np.column_stack([judge.evidence(level, candidates), gains]))
        return gains

    estimate.compete(descent.learned_fit(shipped("estimator")), pyramid, estimate.SHARE * SIDE, rate, lambda: None)
    return tables[0]


def fit(table: np.ndarray) -> judge.JudgeParams:
    """Robust regression on (photographs, candidates, features + 1), in which NaN marks a candidate that was not there.

    Differences between the candidates of one photograph count extra, since those decide the choice.
    """
    present = np.isfinite(table[..., -1])
    features, gains = np.nan_to_num(table[..., :-1]), np.nan_to_num(table[..., -1]).clip(*GAINS)
    scaling = features[present].mean(0), features[present].std(0) + 1e-3
    weights = jnp.zeros(FEATURES), jnp.zeros(())

    def loss(weights: tuple[jax.Array, ...]) -> jax.Array:
        error = present * (judge.predicted_gain(judge.JudgeParams(*scaling, *weights), jnp.asarray(features)) - gains)
        within = present * (error - error.sum(1, keepdims=True) / present.sum(1, keepdims=True))
        decay = jnp.sum(weights[0] ** 2)
        return jnp.sum(optax.huber_loss(error) + 3 * optax.huber_loss(within, delta=0.5)) + DECAY * decay

    optimiser = optax.adam(optax.cosine_decay_schedule(0.03, 1500))

    def step(state: tuple, _: None) -> tuple[tuple, None]:
        change, moments = optimiser.update(jax.grad(loss)(state[0]), state[1])
        return (optax.apply_updates(state[0], change), moments), None

    return judge.JudgeParams(*scaling, *jax.lax.scan(step, (weights, optimiser.init(weights)), length=1500)[0][0])


def train(
    photographs: Sequence[np.ndarray], count: int, seed: int, report: Report, checkpoint: Path | None = None
) -> judge.JudgeParams:
    """Fits a judge of the shipped estimator on `count` photographs. The report is the best candidate's mean gain."""
    store = checkpoints.Checkpoint(
        checkpoint, checkpoints.fingerprint((count, seed), (shipped("estimator"), photographs))
    )
    done, table = checkpoints.restore(store, np.full((count, MOST_CANDIDATES, FEATURES + 1), np.nan, np.float32))
    for index in range(done, count):
        rows = trial(np.random.default_rng([seed, index]), photographs)
        table[index, : len(rows)] = rows
        checkpoints.save(store, index + 1, table)
        report("photographs", index + 1, count, float(np.nanmax(table[: index + 1, :, -1], 1).clip(*GAINS).mean()))
    return fit(table)
