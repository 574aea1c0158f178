"""Trains the kernel estimator, or its finisher, on its own mistakes.

A pool of generated photographs descends the pyramid with the weights as they are. Each step runs one period for
some of them, scores the kernel against the true one, and differentiates through that period.
"""

from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hqdeblur.blind import learned, levels
from hqdeblur.blind.contest import WINNING_SPAN
from hqdeblur.blind.descent import learned_fit, pose
from hqdeblur.blind.equations import lag_shape
from hqdeblur.core import operators as op
from hqdeblur.training import checkpoints
from hqdeblur.training.camera import shoot
from hqdeblur.training.networks import Report, falling
from hqdeblur.training.scenes import misjudged
from hqdeblur.weights import shipped

GRIDS = ((72, 15), (144, 31), (200, 47))  # smaller than the estimator's own, to be quick
ENOUGH = GRIDS[1][0]
POOL, SAVE_EVERY = 48, 100
TAUGHT = (0.3, 0.4, 0.5, 0.8, 1.0)  # the chance that each period of a level is differentiated, and not just run
CLIP = 1.0  # the norm that each task's gradient is cut down to: a few are chaotic
SHORT = 4  # pixels. Coarse levels with a shorter blur are only run: taught, they make the estimator too timid to grow.
LEAD = 10  # pixels of blur from which the estimator leads a finisher, starting from a spoilt true kernel
LONG = 37  # pixels of blur past which a descent ends
NEAR = 0.15  # a relative squared error of the kernel below which the error of deblurring with it counts
LOST = 0.6  # a relative squared error of the kernel from which a descent seldom recovers


class Settings(NamedTuple):
    """The optimiser's steps, the levels in each, the highest learning rate, and the seed."""

    steps: int = 10000
    batch: int = 2
    learning_rate: float = 0.006
    seed: int = 0


class Task(NamedTuple):
    """One period on one level, and the true kernel's transfer function on the `lag_shape` grid."""

    problem: learned.Problem
    prepared: tuple[Any, ...]
    state: learned.State
    period: np.int32
    true_otf: np.ndarray
    chance: float = 1.0  # of being differentiated


def _waves(frequencies: Any, positions: Any) -> Any:
    return np.e ** (-2j * np.pi * frequencies[:, None] * positions)


def scaled_otf(kernel: np.ndarray, scale: float, shape: tuple[int, ...]) -> np.ndarray:
    """The transfer function, on a grid of `shape`, of the blur that `kernel` makes in an image shrunk by `scale`."""
    rows, columns = (scale * (np.arange(side) - side // 2) for side in kernel.shape)
    otf = _waves(np.fft.fftfreq(shape[0]), rows) @ kernel @ _waves(np.fft.rfftfreq(shape[1]), columns).T
    return otf.astype(np.complex64)


def _shifted(spectrum: Array, shift: Array) -> Array:
    side = len(spectrum)
    return spectrum * _waves(jnp.fft.fftfreq(side), shift[:1]) * _waves(jnp.fft.rfftfreq(side), shift[1:]).T


def best_shift(otf: Array, true_otf: Array) -> Array:
    """The shift of the true kernel that best matches the estimate, to an eighth of a pixel."""
    side = len(otf)
    cross = otf * jnp.conj(true_otf) * jnp.exp(-0.3 * op.gradient_power((side, side)))
    peak = jnp.stack(jnp.unravel_index(jnp.fft.irfft2(cross).argmax(), (side, side)))
    near = ((peak + side // 2) % side - side // 2)[:, None] + jnp.linspace(-1, 1, 17)
    fine = _waves(jnp.fft.fftfreq(side), -near[0]).T @ (cross * op.multiplicity(side))
    fine = (fine @ _waves(jnp.fft.rfftfreq(side), -near[1])).real
    return near[jnp.arange(2), jnp.stack(jnp.unravel_index(fine.argmax(), fine.shape))]


def kernel_errors(kernel: Array, true_otf: Any) -> Array:
    """The kernel's relative squared error, and the error ratio of a Wiener filter built on it, at the best shift."""
    shape = lag_shape(kernel.shape)
    otf, slopes, count = op.transfer_function(kernel, shape), op.gradient_power(shape), op.multiplicity(shape[0])
    shift = best_shift(jax.lax.stop_gradient(otf), true_otf)
    true_otf = _shifted(true_otf, shift)
    band = count * jnp.exp(-0.3 * slopes)  # no non-negative kernel can follow the truth near the Nyquist frequency
    signal, damping = band / (slopes + 0.03), 0.002 * (slopes + 0.03)

    def wiener_error(assumed: Array) -> Array:
        inverse = jnp.conj(assumed) / (op.power(assumed) + damping)
        return jnp.sum(signal * (op.power(1 - inverse * true_otf) + damping * op.power(inverse) + 0.003))

    relative = jnp.sum(band * op.power(otf - true_otf)) / jnp.sum(band * op.power(true_otf))
    return jnp.stack([relative, wiener_error(otf) / wiener_error(true_otf)])


def loss(params: learned.EstimatorParams, task: Task) -> tuple[Array, tuple[learned.State, Array]]:
    """The logarithms of `kernel_errors` after the task's period. Also the state then, and the errors."""
    state = learned.run_period(params, task.problem, task.prepared, task.state, jnp.asarray(task.period))
    errors = kernel_errors(state.kernel, task.true_otf)
    near = jax.lax.stop_gradient(1 / (1 + (errors[0] / NEAR) ** 2))  # far from the truth, a delta deblurs best
    return jnp.log(errors + jnp.array([0.02, -0.6])) @ jnp.stack([1 - near / 2, near / 2]), (state, errors)


_run, _gradient = jax.jit(loss), jax.jit(jax.grad(loss, has_aux=True))


def _periods(
    problem: learned.Problem, kernel: np.ndarray, truth: np.ndarray, taught: bool
) -> Generator[Task, Any, Any]:
    """The tasks of one level. It is sent each task's last state and errors, and returns the last kernel and error."""
    prepared, true_otf = (
        learned.prepare(problem),
        scaled_otf(truth, float(problem.level.scale), lag_shape(kernel.shape)),
    )
    state = learned.start(prepared[0], kernel)
    for period, chance in enumerate(TAUGHT):
        state, errors = yield Task(problem, prepared, state, np.int32(period), true_otf, chance * taught)
    return np.asarray(state.kernel), errors[0]


def _on_track(kernel: np.ndarray, truth: np.ndarray, scale: float) -> np.ndarray:
    """A lost kernel, put back near the true one so that the finer levels teach."""
    return 0.4 * levels.zoom(kernel, 1, len(kernel)) + 0.6 * levels.zoom(truth, scale, len(kernel))


def descending(rng: np.random.Generator, photographs: Sequence[np.ndarray]) -> Generator[Task, Any, None]:
    """The tasks of one photograph, from the coarsest level on."""
    span = 0 if rng.random() < 0.12 else rng.uniform(3, 16) if rng.random() < 0.3 else rng.uniform(14, 36)
    enlarged = rng.choice([1, 1, 1, 1.5, 2.2]) if span > 14 else 1
    shot = shoot(rng, photographs, int(enlarged * rng.integers(200, 320)), enlarged * span)
    finest, bound = levels.finest_level(shot.blurred), enlarged * rng.uniform(max(1.2 * span, 8), 60)
    scene, kernel, factor = int(rng.choice([levels.PLAIN, levels.marks(finest)])), levels.first_kernel(), 1.0
    for scale in levels.scales(bound):
        if (length := enlarged * span * scale) > LONG:
            return
        posed = pose(levels.shrink(finest, scale), scene, kernel, factor, bound, ENOUGH, GRIDS)
        kernel, error = yield from _periods(*posed, shot.kernel, length >= SHORT or scale == 1)
        if not np.isfinite(error):
            return
        if error > LOST and rng.random() < 0.5:
            kernel = _on_track(kernel, shot.kernel, scale)
        factor = levels.STEP


def finishing(rng: np.random.Generator, photographs: Sequence[np.ndarray]) -> Generator[Task, Any, None]:
    """The tasks of one photograph's last level, from the kernel that the shipped estimator brings there."""
    span = rng.uniform(4, 14) if rng.random() < 0.15 else rng.uniform(12, LONG)
    shot = shoot(rng, photographs, int(rng.integers(200, 320)), span)
    finest, bound = levels.finest_level(shot.blurred), rng.uniform(1.2 * span + 4, 60)
    scene, kernel, last = int(rng.choice([levels.PLAIN, levels.marks(finest)])), misjudged(rng, shot.kernel), 1.0
    scales = [scale for scale in levels.scales(bound) if scale * levels.STEP >= min(1, LEAD / span)]
    for scale in scales[:-1] if span > WINNING_SPAN else scales:
        posed = pose(levels.shrink(finest, scale), scene, kernel, scale / last, bound, ENOUGH, GRIDS)
        kernel, last = learned_fit(shipped("estimator"))(*posed), scale
    posed = pose(finest, scene, kernel, 1 / last, bound, GRIDS[-1][0], GRIDS)
    yield from _periods(*posed, shot.kernel, True)


def train(
    params: learned.EstimatorParams,
    photographs: Sequence[np.ndarray],
    settings: Settings,
    report: Report,
    checkpoint: Path | None = None,
    lesson: Callable[[np.random.Generator, Sequence[np.ndarray]], Generator[Task, Any, None]] = descending,
) -> learned.EstimatorParams:
    """Trains from `params`. A run resumes from `checkpoint` with its weights and moments, and a new pool."""
    steps, batch, learning_rate, seed = settings
    optimiser = optax.adam(falling(learning_rate, steps), b2=0.99)
    store = checkpoints.Checkpoint(
        checkpoint, checkpoints.fingerprint((*settings, lesson.__name__), (params, photographs))
    )
    done, (params, moments) = checkpoints.restore(store, (params, optimiser.init(params)))

    def lessons(rng: np.random.Generator) -> Generator[Task, Any, None]:
        while True:
            yield from lesson(rng, photographs)

    pool = [lessons(np.random.default_rng([seed, done, index])) for index in range(POOL)]
    answers: list[Any] = [None] * POOL

    draws = [np.random.default_rng([seed, done, POOL + index]) for index in range(POOL)]

    def work(index: int, params: learned.EstimatorParams) -> tuple[Any, Array]:
        task = pool[index].send(answers[index])
        while draws[index].random() > task.chance:
            task = pool[index].send(_run(params, task)[1])
        slope, answers[index] = jax.block_until_ready(_gradient(params, task))
        return slope, answers[index][1]

    @jax.jit
    def update(params: Any, moments: Any, slopes: list[Any]) -> tuple[Any, Any]:
        clipped = [optax.projections.projection_l2_ball(jax.tree.map(jnp.nan_to_num, slope), CLIP) for slope in slopes]
        change, moments = optimiser.update(jax.tree.map(lambda *parts: sum(parts) / batch, *clipped), moments, params)
        return optax.apply_updates(params, change), moments

    errors: list[Array] = []
    with ThreadPoolExecutor(2) as threads:  # one prepares a task while the other computes
        for step in range(done, steps):
            jobs = [threads.submit(work, (step * batch + i) % POOL, params) for i in range(batch)]
            slopes, latest = zip(*(job.result() for job in jobs))
            params, moments = update(params, moments, list(slopes))
            errors += latest
            if (step + 1) % SAVE_EVERY == 0 or step + 1 == steps:
                checkpoints.save(store, step + 1, (params, moments))
                report("estimator", step + 1, steps, float(10 * np.nanmean(np.log10(np.array(errors)[:, 1]))))
                errors = []
    return params
