"""The motion of a camera that shifts and also rolls about its axis, and how to recover it from local kernels.

The motion is a density over poses (down, across, angle), as in Gupta et al. 2010. The kernel at any place in the frame
is a projection of that density, so finding the density from kernels is a small tomography.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage

from hqdeblur import kernels
from hqdeblur.blind import levels
from hqdeblur.blind.forms import island_masses
from hqdeblur.core import operators as op

FAINTEST = 0.01  # poses below this share of the commonest one are dropped
HAZE, SMALLEST_PART = 0.02, 0.1  # shares of the density's peak, and of its heaviest part
DRIFT, SHORTEST_STRIDE = 2.5, 96  # pixels: by which the kernel may change from one tile to the next; between tiles
STEPS, RELAXATION = 15, 1.6  # of ADMM, in each call
MASS = 1000.0  # the weight that holds each kernel's sum at 1


def quarter_turn(place: np.ndarray) -> np.ndarray:
    """The (..., 2) `place`, a row and a column from the frame's centre, turned about that by a right angle."""
    return place[..., ::-1] * (1, -1)


def displacement(place: np.ndarray, angle: np.ndarray) -> np.ndarray:
    """How far a roll by a small `angle` moves a place."""
    return angle[..., None] * quarter_turn(place)


class Motion(NamedTuple):
    """Where the camera was while the shutter was open. Its mean pose is zero.

    Attributes:
        shifts: (N, 2) rows and columns, in pixels at `scale`.
        angles: (N,) in radians.
        dwell: (N,) the share of the time spent in each pose.
        scale: at which it was measured, from 1 at full resolution.
    """

    shifts: np.ndarray
    angles: np.ndarray
    dwell: np.ndarray
    scale: float


def from_density(density: np.ndarray, angles: np.ndarray, scale: float) -> Motion:
    """The poses of a density on (angles, rows, columns)."""
    where = np.nonzero(density >= FAINTEST * density.max())
    dwell = density[where] / density[where].sum(dtype=float)
    shifts, turns = np.transpose(where[1:]), angles[where[0]]
    return Motion(shifts - dwell @ shifts, turns - dwell @ turns, dwell, scale)


def kernel_at(motion: Motion, place: np.ndarray, scale: float = 1.0) -> np.ndarray:
    """The kernel at `place`, a row and a column from the centre of the frame when that is shrunk by `scale`."""
    factor = scale / motion.scale
    kernel = kernels.from_path(motion.shifts + displacement(place / factor, motion.angles), motion.dwell)
    return levels.zoom(kernel, factor, math.ceil(factor * (len(kernel) + 1)) | 1, emphasis=1).astype(np.float32)


def longest(motion: Motion, shape: tuple[int, ...], share: float) -> int:
    """The greatest `kernels.extent` towards the corners of a frame of `shape`, at full resolution."""
    corners = 0.375 * np.array(shape[:2]) * [[-1, -1], [-1, 1], [1, -1], [1, 1]]
    return max(max(kernels.extent(kernel_at(motion, corner), share)) for corner in corners)


def stride(motion: Motion) -> int:
    """How far apart, in pixels, tiles may be if each is to have one kernel."""
    sweep = np.ptp(np.quantile(motion.angles, [0.1, 0.9], weights=motion.dwell, method="inverted_cdf"))
    return max(SHORTEST_STRIDE, int(DRIFT / motion.scale / max(sweep, 1e-4)))


class Tomography(NamedTuple):
    """The least-squares problem for a density, which falls apart into a small one for each frequency.

    Attributes:
        project: (frequencies, kernels, angles), which shifts each angle's slice to each kernel's place.
        weight: (frequencies, kernels, 1), how well each kernel is known at each frequency.
        inverse: (frequencies, angles, angles), of the normal equations plus the identity.
    """

    project: np.ndarray
    weight: np.ndarray
    inverse: np.ndarray


def _by_frequency(planes: np.ndarray) -> np.ndarray:
    return planes.reshape(len(planes), -1).T[..., None]


def _spectra(planes: np.ndarray) -> np.ndarray:
    return _by_frequency(fft.rfft2(planes))


def _planes(spectra: np.ndarray, side: int) -> np.ndarray:
    return fft.irfft2(spectra[..., 0].T.reshape(-1, side, side // 2 + 1))


def tomography(places: np.ndarray, angles: np.ndarray, certainty: np.ndarray) -> Tomography:
    """The problem for kernels at (R, 2) `places`, on a periodic square on which `certainty` holds R real spectra."""
    side = certainty.shape[1]
    whole, part = np.divmod(displacement(places[:, None], angles), 1)

    def shift(axis: int, frequencies: np.ndarray) -> np.ndarray:  # linear, as in `kernels.from_path`
        step = np.exp(-2j * np.pi * frequencies)[:, None, None]
        return step ** whole[..., axis] * (1 + (step - 1) * part[..., axis])

    project = (shift(0, fft.fftfreq(side))[:, None] * shift(1, fft.rfftfreq(side))).reshape(-1, *part.shape[:2])
    slopes = np.asarray(op.gradient_power((side, side)))
    weight = _by_frequency(certainty / certainty.sum(0) * np.exp(-0.05 * slopes) * (1 + 1 / (slopes + 0.1)))
    weight[0] = MASS / len(places)
    project, weight = project.astype(np.complex64), weight.astype(np.float32)
    normal = project.conj().mT @ (weight * project) + np.eye(len(angles), dtype=np.float32)
    return Tomography(project, weight, np.linalg.inv(normal))


def fit_density(problem: Tomography, local: np.ndarray, state: np.ndarray) -> np.ndarray:
    """`STEPS` of ADMM towards the density that best gives the `local` kernels: the positive part of the state."""
    pull = problem.project.conj().mT @ (problem.weight * _spectra(local))
    for _ in range(STEPS):
        free = _planes(problem.inverse @ (pull + _spectra(abs(state))), local.shape[-1])
        state = state + RELAXATION * (free - np.maximum(state, 0))
    return state


def density_of(state: np.ndarray) -> np.ndarray:
    """The state's density, without the haze that lies apart from the camera's path."""
    density = np.maximum(state, 0)
    pooled = ndimage.gaussian_filter(density, 0.8, mode="constant", radius=2)
    masses = island_masses(density, pooled >= HAZE * pooled.max())
    kept = density * (masses >= SMALLEST_PART * masses.max())
    return kept / kept.sum()


def projections(problem: Tomography, density: np.ndarray) -> np.ndarray:
    """The kernels that a density gives at the problem's places."""
    return np.maximum(_planes(problem.project @ _spectra(density), density.shape[-1]), 0)


def misfits(problem: Tomography, local: np.ndarray, state: np.ndarray) -> tuple[float, float]:
    """The shares of the `local` kernels' energy that are left unexplained by one kernel for all, and by the state."""
    weight, seen = problem.weight[1:], _spectra(local)[1:]
    common = np.sum(weight * seen, 1, keepdims=True) / weight.sum(1, keepdims=True)
    models = common, (problem.project @ _spectra(np.maximum(state, 0)))[1:]
    uniform, rolling = (np.sum(weight * op.power(seen - model)) / np.sum(weight * op.power(seen)) for model in models)
    return float(uniform), float(rolling)
