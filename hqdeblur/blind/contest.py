"""Follows rival kernels down the pyramid until one is long enough to be judged, and picks the best."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeAlias

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import descent, edges, forms, judge, levels, streaks
from hqdeblur.blind.descent import Candidate, Source

JUDGED_SPAN = 30  # candidates are compared at each level where one is this long ...
WINNING_SPAN = 20  # ... and the best goes on alone if it is this long
CLOSE = 1.5  # about the judge's error: a kernel that loses by more merit than this is given up
UNLIKE, SHORTEST = 0.85, 5  # a kernel is worth refining if it is less like the winner than this, and this long
LATE = 2  # levels
LIT = 5e-4  # the share of clipped pixels from which a photograph is taken to have lights
TRAIL_SPAN = 10  # a light's trail joins at the level where it is this long
SETTLED_SPAN, SAME = 10, 0.97  # kernels this long and this alike are followed as one

Rating: TypeAlias = Callable[[levels.Level, list[Candidate]], np.ndarray]
Round: TypeAlias = tuple[list[Candidate], np.ndarray]


def _by_edges(price: float, scene: int, kernel: np.ndarray, scale: float) -> Candidate:
    return Candidate(Source.EDGES, functools.partial(edges.fit_level, price), scene, kernel, scale)


def _entrants(fit: descent.LevelFit, finest: levels.Level, bound: float) -> dict[float, list[Candidate]]:
    """The candidates that join at each scale.

    The coarsest levels hold so few edges that a kernel may go astray there, so one candidate starts `LATE`. Where it
    is unclear whether the scene is one of marks, a third takes it to be, and starts in between.
    """
    scales, scene, first = levels.scales(bound), levels.marks(finest), levels.first_kernel()
    marked = scene == levels.INK or finest.clipped.mean() > LIT
    entrants: dict[float, list[Candidate]] = {scale: [] for scale in scales}
    late = scales[min(LATE, max(len(scales) - 3, 0))]
    early = [(scene, scales[0])] if marked else [(levels.PLAIN, scales[0]), (scene, scales[min(1, len(scales) - 1)])]
    for kind, scale in [(levels.PLAIN, late), *early]:
        entrants[scale].append(Candidate(Source.VARIATIONAL, fit, kind, first, scale))
    entrants[scales[0]] += [_by_edges(price, scene, first, scales[0]) for price in (edges.BOLD, edges.GENTLE)]
    if scene == levels.LIGHTS and (found := streaks.kernel_from_streaks(finest, bound)):
        trail, support = found
        long_enough = next((scale for scale in scales if scale * max(kernels.extent(trail)) >= TRAIL_SPAN), 1.0)
        as_read = Candidate(Source.TRAIL, descent.fixed_fit(trail), scene, trail, 1.0, support=support)
        entrants[long_enough] += [as_read, _by_edges(edges.BOLD, scene, trail, 1.0)]
    return entrants


def _distinct(candidates: list[Candidate]) -> list[Candidate]:
    """Without those that have found the same long kernel as an earlier one of their source. They would end alike."""
    kept: list[Candidate] = []
    for each in candidates:
        twins = (other for other in kept if other.source == each.source and descent.span(other) >= SETTLED_SPAN)
        if not any(forms.likeness(each.kernel, other.kernel) > SAME for other in twins):
            kept.append(each)
    return kept


def _challenger(candidates: list[Candidate], merits: np.ndarray) -> Candidate | None:
    """The best candidate from edges or streaks, if it wins, or comes `CLOSE` with blur that the winner lacks."""
    winner = candidates[merits.argmax()]
    for index in np.argsort(-merits, kind="stable")[: np.sum(merits > merits.max() - CLOSE)]:
        each = candidates[index]
        if each.source == Source.VARIATIONAL or descent.span(each) < SHORTEST:
            continue
        wider = forms.pointedness(each.kernel) < forms.pointedness(winner.kernel)
        if each is winner or (wider and forms.likeness(each.kernel, winner.kernel) < UNLIKE):
            return each
    return None


def compete(
    fit: descent.LevelFit, pyramid: levels.Pyramid, bound: float, rate: Rating, tick: Callable[[], None]
) -> list[Round]:
    """Each round of candidates that was judged, with the merits that `rate` gave them. The last holds the winner.

    Two or three come from the variational `fit`, two from edges, and two from light streaks, if there are any. If
    one of the last four does well, `fit` refines it, and the results compete too.
    """

    def advance(level: levels.Level, candidates: list[Candidate]) -> list[Candidate]:
        with ThreadPoolExecutor(2) as threads:  # one candidate's FFTs do not fill two cores
            return list(threads.map(functools.partial(descent.advance, level, bound=bound), candidates))

    with ThreadPoolExecutor(1) as thread:
        thread.map(pyramid, levels.scales(bound))  # fills its cache while streaks are looked for
        entrants = _entrants(fit, pyramid(1), bound)
    candidates: list[Candidate] = []
    rounds = []
    for scale, joining in entrants.items():
        level = pyramid(scale)
        candidates = advance(level, _distinct(sorted(candidates + joining, key=lambda each: (each.source, each.scene))))
        tick()
        spans = np.array([descent.span(candidate) for candidate in candidates])
        if scale == 1 or spans.max() >= JUDGED_SPAN:
            merits = rate(level, candidates)
            rounds.append((candidates, merits))
            if scale == 1 or spans[merits.argmax()] >= WINNING_SPAN:
                break
            hopeful = (merits > merits.max() - CLOSE) & (spans * levels.STEP < judge.FRAME)
            candidates = list(itertools.compress(candidates, hopeful | (spans < JUDGED_SPAN)))
    if challenger := _challenger(candidates, merits):
        refined = challenger._replace(source=Source.REFINED, fit=fit)
        candidates = candidates + advance(level, [refined._replace(scene=levels.PLAIN), refined])
        rounds.append((candidates, rate(level, candidates)))
    return rounds
