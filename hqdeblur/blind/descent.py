"""Carries candidate kernels down the pyramid on the host, which lets the window and the kernel's frame adapt."""

import enum
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import fergus, learned, levels, windows
from hqdeblur.weights import shipped

# (canvas side, kernel side). Each pair that is used costs one compilation.
GRIDS = ((160, 31), (288, 39), (384, 63), (576, 111), (768, 175), (1024, 271))
ENOUGH, AMPLE = 288, 384  # canvases that hold edges enough to find a kernel, and to finish one

type LevelFit = Callable[[learned.Problem, np.ndarray], np.ndarray]


class Source(enum.IntEnum):
    """How a candidate was made. The judge learns how far to trust each way."""

    VARIATIONAL, EDGES, TRAIL, REFINED = range(4)


class Candidate(NamedTuple):
    """A kernel on its way down.

    Attributes:
        source: how it was made.
        fit: its work on one level, which turns a problem and a starting kernel into a better kernel.
        scene: `levels.PLAIN`, `LIGHTS` or `INK`.
        kernel: as it is now ...
        scale: ... at this scale.
        earlier: the kernel that this level started from.
        support: for a trail, how many others are like it, and how much.
    """

    source: Source
    fit: LevelFit
    scene: int
    kernel: np.ndarray
    scale: float
    earlier: np.ndarray = levels.first_kernel()
    support: float = 0.0


def periods(params: learned.EstimatorParams, problem: learned.Problem, kernel: np.ndarray) -> Generator[Any, Any, None]:
    """`learned.fit_level` a period at a time. It yields each kernel, the first too, and can be sent another instead."""
    prepared = learned.prepare(problem)
    state = learned.start(prepared[0], kernel)
    for period in np.arange(learned.PERIODS, dtype=np.int32):
        if (instead := (yield state.kernel)) is not None:
            state = state._replace(kernel=instead)
        state = learned.run_period(params, problem, prepared, state, period)
    yield state.kernel


def learned_fit(params: learned.EstimatorParams) -> LevelFit:
    """The variational estimator's work on one level. It waits for each period, so that its rivals get their turns."""
    return lambda problem, kernel: list(map(np.asarray, periods(params, problem, kernel)))[-1]


def finishing_params(level: levels.Level) -> learned.EstimatorParams:
    """The shipped weights for a kernel that has no rivals left: on the last level, the finisher's."""
    return shipped("finisher" if level.scale == 1 else "estimator")


def finishing_fit(problem: learned.Problem, kernel: np.ndarray) -> np.ndarray:
    """`learned_fit` with the `finishing_params`."""
    return learned_fit(finishing_params(problem.level))(problem, kernel)


def fergus_fit(priors: fergus.Priors) -> LevelFit:
    """The paper's work on one level."""
    return lambda problem, kernel: np.asarray(fergus.fit_level(priors, problem.level, kernel, problem.size))


def fixed_fit(full_size: np.ndarray) -> LevelFit:
    """Gives a kernel that is already known, at each level's scale."""
    return lambda problem, kernel: levels.zoom(full_size, float(problem.level.scale), len(kernel))


def pose(
    level: levels.Level,
    scene: int,
    kernel: np.ndarray,
    factor: float,
    bound: float,
    enough: int,
    grids: Sequence[tuple[int, int]] = GRIDS,
) -> tuple[learned.Problem, np.ndarray]:
    """The problem that `level` sets, and the kernel enlarged by `factor` to start from."""
    size = windows.support(kernel, factor, bound, float(level.scale))
    canvas, room = windows.frame(level, size, grids, enough)
    problem = learned.Problem(canvas, np.float32(min(size, room)), np.int32(scene))
    return problem, levels.zoom(kernel, factor, room).astype(np.float32)


def advance(level: levels.Level, candidate: Candidate, bound: float) -> Candidate:
    """The candidate after one more level. If the level holds nothing to go on, the kernel is only enlarged."""
    factor, enough = float(level.scale) / candidate.scale, AMPLE if level.scale == 1 else ENOUGH
    problem, start = pose(level, candidate.scene, candidate.kernel, factor, bound, enough)
    kernel = candidate.fit(problem, start)
    return candidate._replace(
        kernel=kernel if np.isfinite(kernel).all() else start, scale=float(level.scale), earlier=start
    )


def span(candidate: Candidate) -> int:
    """The blur's longer side, in pixels at the candidate's scale."""
    return max(kernels.extent(candidate.kernel, 0.95))
