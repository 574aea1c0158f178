"""From a photograph to its kernel and a verdict: where to look, which candidates to follow, and which to trust."""

import functools
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.blind import descent, fergus, judge, levels, streaks, windows
from hqdeblur.blind.descent import Candidate
from hqdeblur.result import Status
from hqdeblur.tiling import Progress
from hqdeblur.weights import shipped

REGION = 1536  # no more than this many pixels a side are used, so the cost does not grow with the photograph
LONGEST = 150  # the largest blur that is looked for when no size is given ...
SHARE = 0.2  # ... and at most this share of the shorter side
SMALLEST = 24  # pixels a side, below which nothing is estimated
JUDGED_SPAN = 30  # candidates are compared at the first level where one is this long, and a long winner goes on alone
SHARP_WIDTH = 1.1  # the deviation, in pixels, of the softness that any lens leaves
LENS = 0.55  # the deviation of the softness that is left in the result; set with Levin's captures in view
LEAST_SHARPENING = 0.15  # the logarithm of the gain in gradient energy below which a kernel changes nothing
LEAST_GAIN = 0.8  # predicted dB, of which denoising alone gives a part


class Estimate(NamedTuple):
    """A kernel, on an odd square frame with its centroid at the centre, and what was found out about it."""

    kernel: np.ndarray
    status: Status


def look_at(image: np.ndarray, ignored: np.ndarray | None, gain: float) -> levels.Level:
    """The finest level of the best `REGION`, which is chosen on a thumbnail."""

    def level(part: tuple[slice, ...]) -> levels.Level:
        return levels.finest_level(image[part], None if ignored is None else ignored[part], gain)

    if max(image.shape[:2]) <= REGION:
        return level(np.s_[:, :])
    step = min(-(-max(image.shape[:2]) // 500), max(1, min(image.shape[:2]) // SMALLEST), REGION // SMALLEST)
    best = windows.best_window(level(np.s_[::step, ::step]), REGION // step)
    return level(tuple(slice(step * (part.start or 0), step * (part.start or 0) + REGION) for part in best))


def compete(
    fit: descent.LevelFit,
    pyramid: Callable[[float], levels.Level],
    bound: float,
    rate: Callable[[levels.Level, list[Candidate]], np.ndarray],
    tick: Callable[[], None],
) -> tuple[list[Candidate], np.ndarray]:
    """The candidates at the level where one wins, and the gains that `rate` gives them there.

    There is one for each likely scene, and two from light streaks: one as it was read, and one that is refined.
    """
    scales = levels.scales(bound)
    candidates = [Candidate(scene, levels.first_kernel(), scales[0]) for scene in levels.likely_scenes(pyramid(1))]
    trail = streaks.kernel_from_streaks(pyramid(1), bound) if candidates[1].scene == levels.LIGHTS else None
    for scale in scales:
        longest = max(map(descent.span, candidates)) * levels.STEP
        if trail is not None and (scale == 1 or max(longest, 2 * scale * max(kernels.extent(trail))) >= JUDGED_SPAN):
            candidates += [Candidate(levels.LIGHTS, trail, 1.0), Candidate(levels.LIGHTS, trail, 1.0, trail=trail)]
            trail = None
        advance = functools.partial(descent.advance, fit, pyramid(scale), bound=bound)
        with ThreadPoolExecutor() as threads:  # one candidate's FFTs do not fill two cores
            candidates = list(threads.map(advance, candidates))
        tick()
        spans = np.array([descent.span(candidate) for candidate in candidates])
        if scale == 1 or spans.max() >= JUDGED_SPAN:
            gains = rate(pyramid(scale), candidates)
            if scale == 1 or spans[gains.argmax()] >= JUDGED_SPAN / 2:
                break
            candidates = [candidate for candidate, span in zip(candidates, spans) if span < JUDGED_SPAN]
    return candidates, gains


def width(kernel: np.ndarray, level: levels.Level) -> float:
    """The kernel's deviation along its longest axis, or less if the level has few edges that would show that."""
    places, weights = np.indices(kernel.shape).reshape(2, -1), np.maximum(kernel - 0.02 * kernel.max(), 0).ravel()
    spread = np.cov(places, aweights=weights, bias=True)
    slopes = np.reshape(np.gradient(level.grey[::2, ::2]), (2, -1))
    edges = slopes @ slopes.T
    across_edges = 2 * np.sum(spread * edges) / (np.trace(edges) + 1e-12)
    return float(np.sqrt(max(min(np.linalg.eigvalsh(spread)[-1], across_edges), 0)))


def without_lens(kernel: np.ndarray) -> np.ndarray:
    """The kernel less `LENS`, by Richardson-Lucy. The estimator cannot tell the lens's softness from shake."""
    thin = kernel
    for _ in range(20):
        thin = thin * ndimage.gaussian_filter(kernel / (ndimage.gaussian_filter(thin, LENS) + 1e-12), LENS)
    return kernels.normalise(thin)


def _framed(kernel: np.ndarray, size: int | None) -> np.ndarray:
    """The kernel, centred, on a frame of `size`, or on the smallest larger one that loses next to none of it."""
    whole = kernels.recentre(kernel)
    sides = range(size or 1, max(*whole.shape, size or 1) + 2, 2)
    return levels.centred(whole, next(side for side in sides if kernels.reframe(whole, (side, side)).sum() > 0.995))


def choose(
    pyramid: Callable[[float], levels.Level], bound: float, tick: Callable[[], None]
) -> tuple[Candidate, Status]:
    """The default estimator's best candidate, and the verdict on it."""
    harmless = np.zeros(0, bool)

    def rate(level: levels.Level, candidates: list[Candidate]) -> np.ndarray:
        nonlocal harmless
        features = judge.evidence(level, candidates)
        harmless = np.array([width(each.kernel, level) < SHARP_WIDTH for each in candidates]) | (
            features[:, 0] < LEAST_SHARPENING
        )
        return np.where(harmless, LEAST_GAIN, judge.predicted_gain(shipped("judge"), features))  # as doing nothing is

    candidates, gains = compete(descent.learned_fit(shipped("estimator")), pyramid, bound, rate, tick)
    best = int(gains.argmax())
    if not harmless[best]:
        return candidates[best], Status.UNTRUSTED_KERNEL if gains[best] < LEAST_GAIN else Status(0)
    if harmless[0]:
        return candidates[best], Status.NO_BLUR
    return candidates[int(np.where(harmless, -np.inf, gains).argmax())], Status.UNTRUSTED_KERNEL


def estimate(
    image: np.ndarray, ignored: np.ndarray | None, gain: float, size: int | None, method: str, progress: Progress
) -> Estimate:
    """The kernel of a checked image. Only the `learned` estimator's kernels are judged."""
    delta = kernels.delta((size or 1,) * 2)
    finest = look_at(image, ignored, gain)
    seen = finest.grey[finest.mask > 0]
    if size == 1 or (seen.size and np.ptp(seen) < 1e-3):
        return Estimate(delta, Status.NO_BLUR)
    if min(finest.mask.shape) < SMALLEST or seen.size < SMALLEST**2:
        return Estimate(delta, Status.UNTRUSTED_KERNEL)
    bound = size or min(LONGEST, SHARE * min(finest.mask.shape))
    scales = levels.scales(bound)
    pyramid, ticks = functools.cache(functools.partial(levels.shrink, finest)), itertools.count()

    def tick() -> None:
        progress("finding the blur", next(ticks), len(scales))

    tick()
    if method == "fergus":
        fit, status = descent.fergus_fit(fergus.PRIORS), Status(0)
        best = descent.advance(
            fit, pyramid(scales[0]), Candidate(levels.PLAIN, levels.first_kernel(), scales[0]), bound
        )
    else:
        fit, (best, status) = descent.learned_fit(shipped("estimator")), choose(pyramid, bound, tick)
    if status & Status.NO_BLUR:
        return Estimate(delta, status)
    for scale in scales[scales.index(best.scale) + 1 :]:
        best = descent.advance(fit, pyramid(scale), best, bound)
        tick()
    if descent.span(best) > bound:
        status |= Status.KERNEL_AT_EDGE
    kernel = best.kernel if method == "fergus" else without_lens(best.kernel)
    return Estimate(_framed(kernel, size).astype(np.float32), status)
