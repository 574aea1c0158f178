"""The kernel conventions, and generators of common blurs.

A kernel is a convolution kernel of any shape: a point of light in the scene becomes a copy of the kernel in the
photograph, with the kernel's `centre` on the point.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import ndimage

from hqdeblur.limits import MAX_KERNEL

PATH_SAMPLES = 400


def centre(shape: Sequence[int]) -> tuple[int, ...]:
    """The entry of a kernel of `shape` that moves nothing."""
    return tuple(side // 2 for side in shape)


def normalise(kernel: Any) -> Any:
    """A NumPy or JAX kernel scaled to sum to 1, so that it leaves brightness alone."""
    return kernel / kernel.sum((-2, -1), keepdims=True)


def reframe(kernel: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """The kernel padded with zeros or cut down to `shape`, about the same centre."""
    starts = [side + old - new for side, old, new in zip(shape, centre(kernel.shape), centre(shape))]
    padded = np.pad(kernel, [(side, side) for side in shape])
    return padded[starts[0] : starts[0] + shape[0], starts[1] : starts[1] + shape[1]]


def delta(shape: Sequence[int] = (1, 1)) -> np.ndarray:
    """The kernel that changes nothing."""
    return reframe(np.ones((1, 1), np.float32), shape)


def stack_kernels(kernels: Sequence[Any]) -> np.ndarray:
    """Kernels of different sizes as one (N, H, W) batch for `vmap`, each with its centre kept.

    >>> stack_kernels([np.ones((1, 1)), np.ones((2, 3))])[0]
    array([[0., 0., 0.],
           [0., 1., 0.]], dtype=float32)
    """
    arrays = [np.asarray(kernel, np.float32) for kernel in kernels]
    shape = np.max([array.shape for array in arrays], 0)
    return np.stack([reframe(array, shape) for array in arrays])


def recentre(kernel: np.ndarray) -> np.ndarray:
    """The smallest odd frame that holds the kernel with its centroid on the centre, to the nearest pixel."""
    offset = np.round(ndimage.center_of_mass(kernel)).astype(int)
    reach = np.abs(np.argwhere(kernel) - offset).max(0)
    padded = np.pad(kernel, [(r, r) for r in reach])
    return padded[offset[0] : offset[0] + 2 * reach[0] + 1, offset[1] : offset[1] + 2 * reach[1] + 1]


def extent(kernel: np.ndarray, share: float = 0.99) -> tuple[int, int]:
    """The height and width of the blur: of the rows, and of the columns, that hold the middle `share` of it."""
    mass = normalise(np.maximum(kernel, 0))
    ends = [(1 - share) / 2, (1 + share) / 2]
    height, width = (int(np.ptp(np.searchsorted(mass.sum(axis).cumsum(), ends))) + 1 for axis in (1, 0))
    return height, width


def _offsets(name: str, value: float, reach: float) -> np.ndarray:
    """Row and column offsets on the odd grid that extends `reach` pixels from its centre."""
    if not (value > 0 and reach <= MAX_KERNEL // 2):
        raise ValueError(
            f"the {name} must be positive and the kernel at most {MAX_KERNEL} px wide, but it is {value:g}"
        )
    radius = math.ceil(reach)
    return np.mgrid[-radius : radius + 1, -radius : radius + 1]


def from_path(path: np.ndarray, dwell: np.ndarray | float = 1.0) -> np.ndarray:
    """The kernel of a point that visits the (row, column) offsets of `path`, and stays `dwell` at each."""
    radius = math.ceil(np.abs(path).max() - 1e-9)
    rows, columns = np.maximum(0, 1 - np.abs(path.T[:, None] - np.arange(-radius, radius + 1)[:, None]))
    return normalise((rows * dwell) @ columns.T).astype(np.float32)


def line(length: float, angle_degrees: float = 0.0) -> np.ndarray:
    """Steady motion over `length` pixels, at an angle counted anticlockwise from the horizontal."""
    _offsets("length", length, (length - 1) / 2)
    if not math.isfinite(angle_degrees):
        raise ValueError(f"the angle must be a number of degrees, but it is {angle_degrees}")
    angle = math.radians(angle_degrees)
    along = np.linspace(-1, 1, max(2, round(length))) * max(length - 1, 0) / 2
    return from_path(np.outer(along, [-math.sin(angle), math.cos(angle)]))


def disc(radius: float) -> np.ndarray:
    """Defocus: a disc of `radius` pixels with a smooth rim."""
    distance = np.hypot(*_offsets("radius", radius, radius - 0.5))
    return normalise(np.clip(radius + 0.5 - distance, 0, 1)).astype(np.float32)


def gaussian(sigma: float) -> np.ndarray:
    """A Gaussian of deviation `sigma` pixels, cut off at four deviations."""
    distance = np.hypot(*_offsets("deviation", sigma, 4 * sigma))
    return normalise(np.exp(-0.5 * (distance / sigma) ** 2)).astype(np.float32)


def shake(
    rng: np.random.Generator, span: float, *, tremor: float = 0.0, unevenness: float = 6.0, softness: float = 0.9
) -> np.ndarray:
    """Random camera shake about `span` pixels across: a smooth path at an uneven pace, through a slightly soft lens.

    `tremor` adds quick turns to the path (1 is a lot). A greater `unevenness` gives bright heads and faint tails.
    `softness` is the most that the lens adds, as a Gaussian's deviation.
    """
    _offsets("span", span, span / 2 + 4)
    jolts = rng.normal(size=(PATH_SAMPLES, 2))
    speed = ndimage.gaussian_filter1d(jolts, rng.uniform(12, 70), axis=0, mode="wrap")
    speed += tremor * ndimage.gaussian_filter1d(jolts[::-1], 5, axis=0)
    path = np.cumsum(speed - rng.uniform() * speed.mean(0), 0)
    dwell = np.exp(rng.uniform(0, unevenness) * ndimage.gaussian_filter1d(rng.normal(size=PATH_SAMPLES), 20))
    path *= span / np.ptp(path, axis=0).max()
    path += rng.uniform(-0.5, 0.5, 2) - (path.max(0) + path.min(0)) / 2
    return normalise(ndimage.gaussian_filter(np.pad(from_path(path, dwell), 2), rng.uniform(0.1, softness), radius=2))
