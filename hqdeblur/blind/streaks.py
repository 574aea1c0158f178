"""Reads a first kernel off the trails of small lights, each of which is a picture of it (after Hu et al. 2014)."""

import numpy as np
from scipy import fft, ndimage

from hqdeblur import kernels
from hqdeblur.blind.forms import islands
from hqdeblur.blind.levels import Level, zoom

SHORTEST = 7  # pixels: a shorter trail cannot be told from the light's own shape
MOST = 40  # trails that are compared
ALIKE = 0.7  # the normalised correlation from which two trails count as the same shape
LEAST_SUPPORT = 0.15
GAMMA = 1.5  # between a linear image's and an encoded one's


def find_trails(level: Level, bound: float) -> list[np.ndarray]:
    """The brightest thin marks that stand alone on their background and are at most `bound` pixels long."""
    light = ndimage.gaussian_filter(level.grey * level.mask, 0.7)
    ground = ndimage.uniform_filter(ndimage.grey_opening(light, int(np.clip(bound / 6, 9, 21))), 5)
    height, found = light - ground, []
    for threshold in (0.06, 0.12, 0.24):
        labels = islands(height > threshold)
        for label, box in enumerate(ndimage.find_objects(labels), 1):
            inside = all(part.start > 3 and part.stop < side - 3 for part, side in zip(box, light.shape))
            if not (inside and SHORTEST <= max(part.stop - part.start for part in box) <= bound):
                continue
            box = tuple(slice(part.start - 3, part.stop + 3) for part in box)
            own = labels[box] == label
            rise = height[box][own].max()
            if rise > max(2 * threshold, 0.15):
                own = ndimage.binary_dilation(own)
                clutter = np.sqrt(np.mean(height[box][~own] ** 2)) + 0.01
                trail = np.maximum(light[box], 0) ** GAMMA - np.maximum(ground[box] + threshold / 2, 0) ** GAMMA
                if rise > 4 * clutter:
                    place = np.array([part.start + part.stop for part in box]) / 2
                    found.append((rise / clutter * own.sum() ** 0.5, place, own * trail))
    kept: list[tuple[np.ndarray, np.ndarray]] = []
    for _, place, trail in sorted(found, key=lambda mark: -mark[0])[: 4 * MOST]:
        if all(abs(place - other).max() > max(*trail.shape, *shape.shape) / 2 for other, shape in kept):
            kept.append((place, kernels.normalise(np.maximum(trail, 0) + 1e-12)))
    return [trail for _, trail in kept[:MOST]]


def kernel_from_streaks(level: Level, bound: float) -> tuple[np.ndarray, float] | None:
    """The mean of the trails that are most like each other, and its support. None if no shape is seen twice."""
    trails = find_trails(level, bound)
    if len(trails) < 2:
        return None
    side = fft.next_fast_len(max(max(trail.shape) for trail in trails) + 8, real=True)
    frames = np.stack([zoom(trail, 1, side) for trail in trails]).astype(np.float32)
    detail = frames - ndimage.gaussian_filter(frames, 2.0, axes=(1, 2))  # without it, all ridges of a scene are alike
    spectra = fft.rfft2(detail / np.sqrt(np.sum(detail**2, (1, 2), keepdims=True)))
    likeness, shifts = np.zeros((2, len(trails), len(trails)))
    for index, spectrum in enumerate(spectra):
        cross = fft.irfft2(spectrum * spectra.conj(), (side, side)).reshape(len(trails), -1)
        likeness[index], shifts[index] = cross.max(1), cross.argmax(1)
    votes = np.maximum(likeness - ALIKE, 0)
    # Round blobs are all alike and say nothing, so a trail counts by how much longer it is than it is thick.
    thinness = np.array([max(kernels.extent(trail)) * np.sqrt(np.sum(trail**2)) - 1.3 for trail in trails]).clip(0, 2)
    support = thinness * ((votes - np.diag(votes.diagonal())) @ thinness) ** 0.5
    best = int(support.argmax())
    if support[best] < LEAST_SUPPORT:
        return None
    aligned = [np.roll(frame, divmod(int(shift), side), (0, 1)) for frame, shift in zip(frames, shifts[best])]
    kernel = np.tensordot(votes[best] ** 2 * thinness, aligned, 1)
    kernel = np.maximum(kernel - 0.05 * kernel.max(), 0)
    parts = islands(kernel > 0.1 * kernel.max())  # a trail is in one piece
    own = ndimage.binary_dilation(parts == parts.flat[kernel.argmax()], iterations=2)
    return kernels.recentre(kernels.normalise(kernel * own)).astype(np.float32), float(support[best])
