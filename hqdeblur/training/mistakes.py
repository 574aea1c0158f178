"""True kernels, each with what the default estimator makes of it, so that a solver can be trained on real errors."""

from collections.abc import Sequence
from pathlib import Path

import jax
import numpy as np
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.api import estimate_kernel
from hqdeblur.blind.equations import lag_shape
from hqdeblur.core.operators import transfer_function
from hqdeblur.training import checkpoints
from hqdeblur.training.camera import shoot
from hqdeblur.training.estimator import LOST, best_shift, kernel_errors
from hqdeblur.training.networks import Report
from hqdeblur.training.scenes import log_uniform
from hqdeblur.weights import shipped

FIELD = 8  # a photograph is this many times as wide as its blur, and at least 200 px


def aligned(estimate: np.ndarray, kernel: np.ndarray) -> tuple[np.ndarray, float]:
    """The estimate moved onto the true kernel, on their common frame, and its relative squared error."""
    shape = lag_shape(kernel.shape)
    true_otf = transfer_function(kernel, shape)
    shift = np.asarray(jax.jit(best_shift)(transfer_function(estimate, shape), true_otf))
    moved = ndimage.shift(estimate, -shift, mode="grid-constant")  # a Fourier shift would ring across the frame
    return kernels.normalise(np.maximum(moved, 0)), float(jax.jit(kernel_errors)(estimate, true_otf)[0])


def estimated_pairs(
    photographs: Sequence[np.ndarray], count: int, longest: float, seed: int, report: Report, checkpoint: Path | None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The pairs from `count` generated photographs, less those where the estimator got lost. Each takes seconds."""
    side = int(longest + 16) | 1
    settings = checkpoints.fingerprint((count, longest, seed), (shipped("estimator"), shipped("finisher"), photographs))
    store = checkpoints.Checkpoint(checkpoint, settings)
    done, (pairs, errors) = checkpoints.restore(store, (np.zeros((count, 2, side, side), "f4"), np.ones(count, "f4")))
    for index in range(done, count):
        rng = np.random.default_rng([seed, index])
        span = log_uniform(rng, min(8, longest), longest)
        shot = shoot(rng, photographs, max(200, int(FIELD * span)), span)
        true, found = (kernels.reframe(kernel, (side, side)) for kernel in (shot.kernel, estimate_kernel(shot.blurred)))
        pairs[index, 0], (pairs[index, 1], errors[index]) = true, aligned(found, true)
        checkpoints.save(store, index + 1, (pairs, errors))
        report("kernels", index + 1, count, float(np.median(errors[: index + 1])))
    return [_trimmed(pair) for pair in pairs[errors < LOST / 2]]


def _trimmed(pair: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Both kernels on the smallest frame, about the same centre, that holds the true one and a margin."""
    side = min(2 * int(abs(np.argwhere(pair[0]) - pair.shape[1] // 2).max()) + 7, pair.shape[1])
    true, found = (kernels.normalise(kernels.reframe(kernel, (side, side))) for kernel in pair)
    return true, found
