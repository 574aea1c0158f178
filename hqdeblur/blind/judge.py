"""Predicts, without the truth, the merit of a kernel: about how many dB nearer to the true one it is than a delta.

The prediction chooses among candidates, and keeps a bad one from being used. It comes from a small network, fitted on
generated photographs, that sees each kernel's trial, its form, and how far the other candidates agree with it.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hqdeblur import kernels
from hqdeblur.blind import levels, trial, windows
from hqdeblur.blind.descent import Candidate, Source
from hqdeblur.blind.forms import island_masses, likeness, pointedness, smoothness, widths
from hqdeblur.core.arrays import AnyArray, namespace

CANVAS, FRAME = 288, 63  # the sides on which trials are run
NARROWEST = 0.3  # pixels that are added to a width before its logarithm is taken

type Trials = dict[tuple[float, int, bytes], AnyArray]  # `trial.statistics` by scale, window and kernel


class JudgeParams(NamedTuple):
    """The mean and deviation of each of `evidence`'s columns, the network, and the merit that it adds to."""

    mean: AnyArray
    deviation: AnyArray
    weights: dict[str, Any]
    offset: AnyArray


def merit(params: JudgeParams, features: AnyArray) -> AnyArray:
    """The predicted merit for each row of `evidence`."""
    scaled, weights = ((features - params.mean) / params.deviation).clip(-3, 3), params.weights
    hidden = namespace(scaled).tanh(scaled @ weights["enter"] + weights["bias"])
    return hidden @ weights["leave"] + scaled @ weights["direct"] + params.offset


def _form(candidate: Candidate) -> list[float]:
    """How concentrated, connected and smooth a kernel is, how much its last level changed it, and its source."""
    kernel, source = candidate.kernel, candidate.source
    connected = island_masses(kernel, kernel > 0.03 * kernel.max()).max()
    change = -3 if source == Source.TRAIL else np.log(1.01 - likeness(kernel, candidate.earlier))
    return [np.log(np.sum(kernel**2)), connected, smoothness(kernel), change, *(source == each for each in Source)]


def _agreement(candidates: Sequence[Candidate], framed: Sequence[np.ndarray]) -> list[np.ndarray]:
    """For each kernel, its length and its support among the others. Two that share a long shape share no accident."""
    sources = np.array([each.source for each in candidates])
    lengths = np.log([max(kernels.extent(kernel, 0.9)) + 1 for kernel in framed])
    pointed = np.array([pointedness(kernel) for kernel in framed])
    alike = np.array([[likeness(a, b) if i < j else 0 for j, b in enumerate(framed)] for i, a in enumerate(framed)])
    alike = (alike + alike.T) * (sources != Source.REFINED)  # a refined kernel is no independent witness
    shared = np.maximum(alike - np.maximum(pointed, pointed[:, None]), 0)
    variational = np.isin(sources, [Source.VARIATIONAL, Source.REFINED])
    unrelated = variational != variational[:, None]
    support = np.sort(np.pad(shared, [(0, 0), (1, 0)]))[:, -2:], (shared * unrelated).max(1)
    nearest = np.log(1.01 - np.maximum(alike * unrelated, 0.5).max(1))
    like_trail = np.where(alike > 0, alike - 0.7, 0) @ (sources == Source.TRAIL)
    return [lengths, lengths - lengths.min(), pointed, *support, nearest, like_trail]


def _breadth(level: levels.Level, candidates: Sequence[Candidate]) -> np.ndarray:
    """Each kernel's width, and the least and greatest of the variational ones, which stay narrow on a sharp level."""
    own = np.log(widths([each.kernel for each in candidates], level) + NARROWEST)
    plain = [value for value, each in zip(own, candidates) if each.source == Source.VARIATIONAL] or own
    return np.transpose(np.broadcast_arrays(own, min(plain), max(plain)))


def width(features: np.ndarray) -> np.ndarray:
    """From `evidence`, the kernels' `forms.widths`."""
    return np.exp(features[:, -3]) - NARROWEST


def sharpening(features: np.ndarray) -> np.ndarray:
    """From `evidence`, the logarithm of the factor by which each kernel raises the gradients' energy."""
    return features[:, 0]


def on_trial(candidates: Sequence[Candidate]) -> list[np.ndarray]:
    """A delta, and then each candidate's kernel, on the `FRAME`."""
    tried = (kernels.delta(), *(each.kernel for each in candidates))
    return [levels.zoom(kernel, 1, FRAME).astype(np.float32) for kernel in tried]


def trial_span(tried: Sequence[np.ndarray]) -> int:
    """The room that a trial leaves for these kernels."""
    return min(FRAME, max(max(kernels.extent(kernel)) for kernel in tried) + 4)


def trial_window(level: levels.Level, span: int) -> tuple[levels.Level, np.float32]:
    """The best window of a level on the `CANVAS`, and the margin of it that a trial does not count."""
    window = windows.frame(level, span // 2, [(CANVAS, FRAME)], CANVAS)[0]
    return window, np.float32(min(span / 2 + 2, min(level.mask.shape) / 4))


def evidence(level: levels.Level, candidates: Sequence[Candidate], held: Trials) -> np.ndarray:
    """A row of features for each candidate, all at the scale of `level` and measured on one window of it.

    No trial that was already `held` on this photograph is repeated, and the new ones are added to those.
    """
    span, framed = trial_span([each.kernel for each in candidates]), on_trial(candidates)
    window, margin = trial_window(level, span)
    keys = [(float(level.scale), span, kernel.tobytes()) for kernel in framed]
    held |= {key: trial.statistics(window, kernel, margin) for key, kernel in zip(keys, framed) if key not in held}
    ripples, (*agreement, like_trail) = trial.ripples(window, framed), _agreement(candidates, framed[1:])
    trials = np.array([held[key] for key in keys])
    trials[:, 1:3] -= trials[:, :2] / 2  # each power of the gradient against the last: sparsity, whatever the contrast
    area = window.mask.sum() + 1
    setting = [trials[0, 1], trials[0, -1], np.log(window.clipped.sum() / area + 1e-3), np.log(area)]
    changes = (trials[1:] - trials[0])[:, :-1], ripples[1:, 0] - ripples[0, 0], ripples[1:, 1]
    support = max(each.support for each in candidates)  # a well-supported trail speaks for itself and for its likes
    streaked = [
        [np.log1p(support), np.log1p(each.support), np.log1p(support) * like]
        for each, like in zip(candidates, like_trail)
    ]
    own = [[*_form(each), *setting] for each in candidates]
    rows = np.column_stack([*changes, *agreement, like_trail, own, streaked, _breadth(level, candidates)])
    return np.nan_to_num(rows.astype(np.float32))
