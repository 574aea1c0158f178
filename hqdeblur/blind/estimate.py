"""From a photograph to its kernel and a verdict: where to look, which candidates to follow, and which to trust."""

import collections
import functools
import itertools
from typing import NamedTuple

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import contest, descent, fergus, focus, forms, judge, levels, windows
from hqdeblur.blind.contest import LEAST_MERIT
from hqdeblur.blind.descent import Candidate, Source
from hqdeblur.blind.gamma import estimate_gamma, unbent
from hqdeblur.result import LEFT_ALONE, Status
from hqdeblur.tiling import Progress
from hqdeblur.weights import shipped

REGION = 1536  # no more than this many pixels a side are used, so the cost does not grow with the photograph
LONGEST = 150  # the largest blur that is looked for when no size is given ...
SHARE = 0.2  # ... and at most this share of the shorter side
SMALLEST = 24  # pixels a side, below which nothing is estimated
SHARP_WIDTH = 1.1  # the deviation, in pixels, of the softness that any lens leaves
EDGES_WIDTH = 1.5  # the same for a kernel fitted to edges, whose ridge term widens even a delta
LEAST_SHARPENING = 0.15  # the logarithm of the gain in gradient energy below which a kernel changes nothing
THICK = (Source.EDGES, Source.TRAIL)  # their kernels hold the lens's softness, and are thinned instead of finished
SPOT = kernels.gaussian(1.5)
SHALLOW = (0.7, 7.0, -0.86, -4.5)  # for `only_shallow_focus`, by logistic regression on generated photographs


class Estimate(NamedTuple):
    """A kernel, on an odd square frame with its centroid at the centre, and what was found out about it."""

    kernel: np.ndarray
    status: Status
    hint: np.ndarray | None = None  # where no blur was found: a doubtful kernel, which may hold in part of the frame
    gamma: float = 1.0  # the blur is taken to be linear in this power of the photograph


def look_at(image: np.ndarray, ignored: np.ndarray | None, gain: float) -> levels.Pyramid:
    """The pyramid of the best `REGION`, which is chosen on a thumbnail."""
    level = functools.partial(levels.finest_part, image, ignored, gain)
    if max(image.shape[:2]) <= REGION:
        return levels.pyramid(level(np.s_[:, :]))
    step = min(-(-max(image.shape[:2]) // 500), max(1, min(image.shape[:2]) // SMALLEST), REGION // SMALLEST)
    best = windows.best_window(level(np.s_[::step, ::step]), REGION // step)
    return levels.pyramid(level(tuple(slice(step * part.start, step * part.start + REGION) for part in best)))


def rate(level: levels.Level, candidates: list[Candidate], held: judge.Trials) -> np.ndarray:
    """The judge's merits. A kernel that would change next to nothing gets `LEAST_MERIT`, as doing nothing would."""
    features = judge.evidence(level, candidates, held)
    least = [EDGES_WIDTH if each.source == Source.EDGES else SHARP_WIDTH for each in candidates]
    idle = (judge.width(features) < least) | (judge.sharpening(features) < LEAST_SHARPENING)
    return np.where(idle, LEAST_MERIT, judge.merit(shipped("judge"), features))


def verdict(candidates: list[Candidate], merits: np.ndarray) -> tuple[Candidate, Status]:
    """The best candidate of the last round that would change anything, and whether to use it."""
    idle = merits == LEAST_MERIT
    best = candidates[int(np.where(idle, -np.inf, merits).argmax())]
    if merits.max() > LEAST_MERIT:
        return best, Status(0)
    sharp = any(each.source == Source.VARIATIONAL for each in itertools.compress(candidates, idle))
    return best, Status.NO_BLUR if sharp else Status.UNTRUSTED_KERNEL


def only_shallow_focus(finest: levels.Level, kernel: np.ndarray, merit: float) -> bool:
    """Whether a kernel that passed in doubt is more likely the background's defocus, which is a spot, than shake."""
    if merit >= contest.SURE:
        return False
    signs = focus.log_odds(shipped("focus"), finest), forms.likeness(kernel, SPOT), merit, 1
    return bool(np.dot(SHALLOW, signs) > 0)


def _at_full_size(candidate: Candidate, bound: float) -> np.ndarray:
    return levels.zoom(candidate.kernel, 1 / candidate.scale, int(bound) | 1)


def _hint(rounds: list[contest.Round], bound: float) -> np.ndarray | None:
    """The longest kernel of any round that was predicted to beat a delta, at full resolution."""
    doubtful = [each for round_ in rounds for each, merit in zip(*round_) if 0 < merit != LEAST_MERIT]
    longest = max(doubtful, key=lambda each: descent.span(each) / each.scale, default=None)
    return None if longest is None else _at_full_size(longest, bound)


def _presented(best: Candidate, size: int | None) -> np.ndarray:
    return forms.framed(forms.without_lens(best.kernel) if best.source in THICK else best.kernel, size)


def estimate(
    pyramid: levels.Pyramid, size: int | None, method: str, progress: Progress, gamma: float | None = 1.0
) -> Estimate:
    """The kernel of what `look_at` chose. Only the `learned` estimator's are judged. A `gamma` of None is found too."""
    delta, finest = kernels.delta((size or 1,) * 2), pyramid(1)
    seen = finest.grey[finest.mask > 0]
    if size == 1 or (seen.size and np.ptp(seen) < 1e-3):
        return Estimate(delta, Status.NO_BLUR)
    if min(finest.mask.shape) < SMALLEST or seen.size < SMALLEST**2:
        return Estimate(delta, Status.UNTRUSTED_KERNEL)
    bound = size or min(LONGEST, SHARE * min(finest.mask.shape))
    scales, ticks = levels.scales(bound), collections.Counter[str]()

    def tick(task: str = contest.FIRST_HEAT) -> None:
        ticks[task] += 1
        progress(task, ticks[task], len(scales) + 1)

    progress(contest.FIRST_HEAT, 0, len(scales) + 1)
    if method == "fergus":
        fit = descent.fergus_fit(fergus.PRIORS)
        first = Candidate(Source.VARIATIONAL, fit, levels.PLAIN, levels.first_kernel(), scales[0])
        best, status = descent.advance(pyramid(scales[0]), first, bound), Status(0)
    else:
        rounds = contest.compete(pyramid, bound, functools.partial(rate, held={}), tick)
        best, status = verdict(*rounds[-1])
        if status & Status.NO_BLUR:
            return Estimate(delta, status, _hint(rounds, bound))
        if not status and only_shallow_focus(finest, best.kernel, rounds[-1][1].max()):
            return Estimate(delta, Status.NO_BLUR, _at_full_size(best, bound))
    finished, finer = method == "learned" and best.source not in THICK, scales[scales.index(best.scale) + 1 :]
    if finished:  # the finisher gets its pass even if the contest went to the last level
        best, finer = best._replace(fit=descent.finishing_fit), finer or [1.0]
    for scale in finer:
        before, best = best, descent.advance(pyramid(scale), best, bound)
        tick()
    gamma = gamma or (1.0 if status & LEFT_ALONE else estimate_gamma(pyramid, _presented(best, size)))
    if finished and gamma > 1:  # the last pass alone: from the start, more kernels go astray on the power
        best = descent.advance(unbent(finest, gamma), before, bound)
    if descent.span(best) > bound:
        status |= Status.KERNEL_AT_EDGE
    return Estimate(_presented(best, size), status, gamma=gamma)
