"""Fits the two Gaussian mixtures by EM: over patches for `epll`, and over gradients for `fergus`."""

from collections.abc import Sequence

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur.solvers import epll
from hqdeblur.training.networks import Report

JITTER = 1e-6  # added to every variance: about that of rounding to 8 bits
SCHEDULE = {"strength": 0.3, "first_sigma": 0.15, "last_sigma": 0.015, "exponent": 0.5}  # where tuning starts


def random_patches(rng: np.random.Generator, scenes: Sequence[np.ndarray], count: int) -> np.ndarray:
    """(count, 64): patches of grey `scenes`, each less its mean."""
    chosen = []
    for index, share in zip(*np.unique(rng.integers(len(scenes), size=count), return_counts=True)):
        view = np.lib.stride_tricks.sliding_window_view(
            np.rot90(scenes[int(index)], int(rng.integers(4))), (epll.PATCH,) * 2
        )
        chosen.append(view[*rng.integers(0, view.shape[:2], (share, 2)).T].reshape(share, -1))
    patches = np.concatenate(chosen)
    return patches - patches.mean(1, keepdims=True)


def fit_patches(
    scenes: Sequence[np.ndarray], components: int, steps: int, seed: int, report: Report
) -> epll.EPLLParams:
    """Stepwise hard EM, on new patches at every step. The report is the mean log likelihood, up to a constant."""
    rng, count, size = np.random.default_rng(seed), 400 * components, epll.PATCH**2
    totals, scatter = np.zeros(components), np.zeros((components, size, size))
    patches = random_patches(rng, scenes, count)
    # To start, patches are grouped by their contrast, and then by the direction of their edges.
    down, across = np.array(np.gradient(patches.reshape(count, epll.PATCH, epll.PATCH), axis=(1, 2)))
    angle = np.angle(((across + 1j * down) ** 2).sum((1, 2)))
    band = patches.std(1).argsort().argsort() * max(1, components // 10) // count
    labels = np.lexsort((angle, band)).argsort() * components // count
    score = jax.jit(lambda params, patches: epll.log_likelihoods(params, patches, 0.0))
    for step in range(steps):
        keep = 0.5 + 0.45 * step / steps
        totals = keep * totals + np.bincount(labels, minlength=components)
        scatter = keep * scatter + np.stack([patches[labels == m].T @ patches[labels == m] for m in range(components)])
        variances, axes = np.linalg.eigh(scatter / (totals[:, None, None] + 1))
        mixture = np.log((totals + 1) / (totals + 1).sum()), np.maximum(variances, 0) + JITTER, axes
        params = epll.EPLLParams(*(jnp.asarray(part, jnp.float32) for part in (*mixture, *SCHEDULE.values())))
        patches = random_patches(rng, scenes, count)
        scores = np.asarray(score(params, patches))
        labels = scores.argmax(1)
        report("patches", step + 1, steps, float(scores.max(1).mean()))
    return params


def fit_gradients(scenes: Sequence[np.ndarray], components: int = 4, steps: int = 100) -> tuple[Array, Array]:
    """The weights and variances of Nguyen et al.'s eq. 3, fitted to the histogram of the gradients of grey `scenes`."""
    differences = (np.round(255 * abs(np.diff(scene, axis=axis))).astype(int) for scene in scenes for axis in (0, 1))
    counts = sum(np.bincount(np.minimum(values, 255).ravel(), minlength=256) for values in differences)
    squares = (np.arange(256)[:, None] / 255) ** 2 + JITTER
    weights, variances = np.ones(components), np.geomspace(1e-5, 0.03, components)
    for _ in range(steps):
        joint = weights * np.exp(-squares / (2 * variances)) / np.sqrt(variances) + 1e-300
        shares = np.reshape(counts, (-1, 1)) * joint / joint.sum(1, keepdims=True)
        weights, variances = shares.sum(0) / shares.sum(), (shares * squares).sum(0) / shares.sum(0)
    return jnp.asarray(weights, jnp.float32), jnp.asarray(variances, jnp.float32)
