"""Carries candidate kernels down the pyramid on the host, which lets the window and the kernel's frame adapt."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import fergus, learned, levels, windows

# (canvas side, kernel side). Each pair that is used costs one compilation.
GRIDS = ((128, 23), (288, 39), (384, 63), (576, 111), (768, 175), (1024, 271))
ENOUGH = 384  # a canvas this large has edges enough, if it has room for the kernel


class Candidate(NamedTuple):
    """A kernel on its way down.

    Attributes:
        scene: `levels.PLAIN`, `LIGHTS` or `INK`.
        kernel: as it is now ...
        scale: ... at this scale.
        earlier: the kernel that this level started from.
        doubts: the kernel's relative standard error, and how much the last period changed it.
        trail: for a kernel that is read off light streaks and not refined, that kernel at full resolution.
    """

    scene: int
    kernel: np.ndarray
    scale: float
    earlier: np.ndarray = levels.first_kernel()
    doubts: tuple[float, float] = (1.0, 1.0)
    trail: np.ndarray | None = None


LevelFit: TypeAlias = Callable[[learned.Problem, np.ndarray], tuple[np.ndarray, tuple[float, float]]]


def learned_fit(params: learned.EstimatorParams) -> LevelFit:
    """The default estimator's work on one level."""

    def fit(problem: learned.Problem, kernel: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
        state = learned.fit_level(params, problem, kernel)
        kernel = np.asarray(state.kernel)
        return kernel, (float(state.doubt) / np.sum(kernel**2) + 1e-4, float(state.change) + 1e-4)

    return fit


def fergus_fit(priors: fergus.Priors) -> LevelFit:
    """The paper's work on one level."""

    def fit(problem: learned.Problem, kernel: np.ndarray) -> tuple[np.ndarray, tuple[float, float]]:
        return np.asarray(fergus.fit_level(priors, problem.level, kernel, problem.size)), (1.0, 1.0)

    return fit


def pose(
    level: levels.Level,
    candidate: Candidate,
    bound: float,
    grids: Sequence[tuple[int, int]] = GRIDS,
    enough: int = ENOUGH,
) -> tuple[learned.Problem, np.ndarray]:
    """The problem that `level` sets a candidate, and its kernel enlarged to start from."""
    factor = float(level.scale) / candidate.scale
    size = windows.support(candidate.kernel, factor, bound, float(level.scale))
    canvas, room = windows.frame(level, size, grids, enough)
    problem = learned.Problem(canvas, np.float32(min(size, room)), np.int32(candidate.scene))
    return problem, levels.zoom(candidate.kernel, factor, room).astype(np.float32)


def advance(fit: LevelFit, level: levels.Level, candidate: Candidate, bound: float) -> Candidate:
    """The candidate after one more level. If the level holds nothing to go on, the kernel is only enlarged."""
    if candidate.trail is not None:
        kernel = levels.zoom(candidate.trail, float(level.scale), int(max(candidate.trail.shape) * level.scale + 4) | 1)
        return Candidate(candidate.scene, kernel, float(level.scale), kernel, (0.02, 0.02), candidate.trail)
    problem, start = pose(level, candidate, bound)
    kernel, doubts = fit(problem, start)
    if not (np.isfinite(kernel).all() and np.isfinite(doubts).all()):
        kernel, doubts = start, (1.0, 1.0)
    return Candidate(candidate.scene, kernel, float(level.scale), start, doubts)


def span(candidate: Candidate) -> int:
    """The blur's longer side, in pixels at the candidate's scale."""
    return max(kernels.extent(candidate.kernel, 0.95))
