"""Which candidates compete for a photograph's kernel, and at which scale each joins."""

import functools

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import descent, edges, levels, streaks
from hqdeblur.blind.descent import Candidate, Source
from hqdeblur.weights import shipped

LATE = 2  # levels
LIT = 5e-4  # the share of clipped pixels from which a photograph is taken to have lights
TRAIL_SPAN = 10  # a light's trail joins at the level where it is this long

type Entrant = tuple[float, Candidate]


def _variational(weights: str, scene: int, scale: float) -> Entrant:
    fit = descent.learned_fit(shipped(weights))
    return scale, Candidate(Source.VARIATIONAL, fit, scene, levels.first_kernel(), scale)


def _by_edges(price: float, scene: int, kernel: np.ndarray, scale: float) -> Candidate:
    return Candidate(Source.EDGES, functools.partial(edges.fit_level, price), scene, kernel, scale)


def _second(scales: list[float]) -> float:
    return scales[min(1, len(scales) - 1)]


def _staggered(weights: str, finest: levels.Level, scene: int, scales: list[float]) -> list[Entrant]:
    """Variational candidates from different levels.

    The coarsest levels hold so few edges that a kernel may go astray there, so one candidate starts `LATE`. Where it
    is unclear whether the scene is one of marks, a third takes it to be, and starts in between.
    """
    marked = scene == levels.INK or finest.clipped.mean() > LIT
    late = scales[min(LATE, max(len(scales) - 3, 0))]
    early = [(scene, scales[0])] if marked else [(levels.PLAIN, scales[0]), (scene, _second(scales))]
    return [_variational(weights, *start) for start in [(levels.PLAIN, late), *early]]


def first_heat(finest: levels.Level, scene: int, bound: float) -> list[Entrant]:
    """Two or three variational candidates, two from edges, and two from light streaks, if there are any."""
    scales, first = levels.scales(bound), levels.first_kernel()
    entrants = _staggered("estimator", finest, scene, scales)
    entrants += [(scales[0], _by_edges(price, scene, first, scales[0])) for price in (edges.BOLD, edges.GENTLE)]
    if scene == levels.LIGHTS and (found := streaks.kernel_from_streaks(finest, bound)):
        trail, support = found
        long_enough = next((scale for scale in scales if scale * max(kernels.extent(trail)) >= TRAIL_SPAN), 1.0)
        as_read = Candidate(Source.TRAIL, descent.fixed_fit(trail), scene, trail, 1.0, support=support)
        entrants += [(long_enough, as_read), (long_enough, _by_edges(edges.BOLD, scene, trail, 1.0))]
    return entrants


def second_heat(finest: levels.Level, scene: int, scales: list[float]) -> list[Entrant]:
    """Three or four more variational candidates. Other weights go astray about as often, but on other photographs."""
    return [*_staggered("understudy", finest, scene, scales), _variational("finisher", levels.PLAIN, _second(scales))]
