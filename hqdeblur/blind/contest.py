"""Follows rival kernels down the pyramid until one is long enough to be judged, and picks the best."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from hqdeblur.blind import descent, entrants, forms, judge, levels
from hqdeblur.blind.descent import Candidate, Source
from hqdeblur.weights import shipped

JUDGED_SPAN = 30  # candidates are compared at each level where one is this long ...
WINNING_SPAN = 20  # ... and the best goes on alone if it is this long
CLOSE = 1.5  # about the judge's error: a kernel that loses by more merit than this is given up
UNLIKE, SHORTEST = 0.85, 5  # a kernel is worth refining if it is less like the winner than this, and this long
LEAST_MERIT = 1.5  # that a kernel must be predicted to have
SURE = 3.5  # on generated photographs, a second heat seldom betters a winner of this merit ...
CLEAR = 0.5  # ... and where it gains less than this, it has about as often found a worse kernel
SETTLED_SPAN, SAME = 10, 0.97  # kernels this long and this alike are followed as one
FIRST_HEAT, SECOND_HEAT = "finding the blur", "trying more kernels"  # as `progress` is told

type Rating = Callable[[levels.Level, list[Candidate]], np.ndarray]
type Advance = Callable[[float, list[Candidate]], list[Candidate]]
type Round = tuple[list[Candidate], np.ndarray]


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


def _advancing(pyramid: levels.Pyramid, bound: float) -> Advance:
    """`descent.advance` for several candidates. It remembers each fit, so a second heat repeats none of the first's."""
    done: dict[tuple, Candidate] = {}

    def one(scale: float, each: Candidate) -> Candidate:
        key = scale, each.source, each.fit, each.scene, each.scale, each.kernel.tobytes()
        if key not in done:
            done[key] = descent.advance(pyramid(scale), each, bound)
        return done[key]

    def advance(scale: float, candidates: list[Candidate]) -> list[Candidate]:
        with ThreadPoolExecutor(3) as threads:  # one fit does not fill two cores, and the slow ones come in threes
            return list(threads.map(functools.partial(one, scale), candidates))

    return advance


def compete(pyramid: levels.Pyramid, bound: float, rate: Rating, tick: Callable[[str], None]) -> list[Round]:
    """Each round of candidates that was judged, with the merits that `rate` gave them. The last holds the winner.

    If a candidate from edges or streaks does well, the variational loop refines it, and the results compete too. If the
    winner is to be used but is in doubt, the contest is held again with more entrants, and counts if it ends clearly
    better. `tick` is called with the heat's name after each level.
    """
    scales, advance, fit = levels.scales(bound), _advancing(pyramid, bound), descent.learned_fit(shipped("estimator"))

    def heat(entered: list[entrants.Entrant], name: str) -> list[Round]:
        candidates: list[Candidate] = []
        rounds = []
        for scale in scales:
            candidates = candidates + [each for start, each in entered if start == scale]
            candidates = advance(scale, _distinct(sorted(candidates, key=lambda each: (each.source, each.scene))))
            tick(name)
            spans = np.array([descent.span(candidate) for candidate in candidates])
            if scale == 1 or spans.max() >= JUDGED_SPAN:
                merits = rate(pyramid(scale), candidates)
                rounds.append((candidates, merits))
                if scale == 1 or spans[merits.argmax()] >= WINNING_SPAN:
                    break
                hopeful = (merits > merits.max() - CLOSE) & (spans * levels.STEP < judge.FRAME)
                candidates = list(itertools.compress(candidates, hopeful | (spans < JUDGED_SPAN)))
        if challenger := _challenger(candidates, merits):
            refined = challenger._replace(source=Source.REFINED, fit=fit)
            candidates = candidates + advance(scale, [refined._replace(scene=levels.PLAIN), refined])
            rounds.append((candidates, rate(pyramid(scale), candidates)))
        return rounds

    with ThreadPoolExecutor(1) as thread:
        thread.map(pyramid, scales)  # fills its cache while streaks are looked for
        scene = levels.marks(pyramid(1))
        entered = entrants.first_heat(pyramid(1), scene, bound)
    rounds = heat(entered, FIRST_HEAT)
    candidates, merits = rounds[-1]
    if not LEAST_MERIT < merits.max() < SURE:
        return rounds
    if (winner := candidates[merits.argmax()]).source == Source.REFINED:  # or it might not be refined again
        entered.append((winner.scale, winner._replace(kernel=winner.earlier)))
    again = heat(entered + entrants.second_heat(pyramid(1), scene, scales), SECOND_HEAT)
    return again if again[-1][1].max() > merits.max() + CLEAR else rounds
