"""Linear operators on the last two axes of an array. All but `blur` and `blur_adjoint` are periodic."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import fft

from hqdeblur import checks, kernels
from hqdeblur.core.arrays import AnyArray, from_planes, namespace, stored, to_planes


def transfer_function(kernel: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """The real FFT of `kernel` on a periodic grid of `shape`, with the kernel's centre at the origin."""
    xp = namespace(kernel)
    padding = [(0, 0)] * (kernel.ndim - 2) + [(0, n - k) for n, k in zip(shape, kernel.shape[-2:])]
    shift = [-c for c in kernels.centre(kernel.shape[-2:])]
    transform = fft.rfft2 if xp is np else jnp.fft.rfft2  # SciPy's is four times quicker than NumPy's
    return transform(xp.roll(xp.pad(kernel, padding), shift, (-2, -1)))


@jax.jit
def convolve(image: AnyArray, otf: AnyArray) -> Array:
    """K x: periodic convolution with the kernel whose transfer function is `otf`."""
    return jnp.fft.irfft2(otf * jnp.fft.rfft2(image), image.shape[-2:])


@jax.jit
def correlate(image: AnyArray, otf: AnyArray) -> Array:
    """K' x: the adjoint of `convolve`."""
    return convolve(image, jnp.conj(otf))


@jax.jit
def fft_solve(right_side: AnyArray, eigenvalues: AnyArray) -> Array:
    """Solves A x = `right_side` for a periodic, shift-invariant A, given its eigenvalues on the real FFT grid."""
    return convolve(right_side, 1 / eigenvalues)


def power(spectrum: AnyArray) -> AnyArray:
    """The eigenvalues of K'K. Unlike `abs(spectrum) ** 2`, it is differentiable at zero."""
    return spectrum.real**2 + spectrum.imag**2


def sum_planes(stack: AnyArray) -> Array:
    """The sum over a short first axis. As additions it fuses, and on a CPU it is tens of times faster than `sum`."""
    return functools.reduce(jnp.add, list(stack))


def mean_plane(planes: AnyArray) -> Array:
    """The mean of the channels, by `sum_planes`."""
    return sum_planes(planes / len(planes))


def gradient(image: AnyArray) -> Array:
    """D x: forward differences down and across, stacked on a new first axis."""
    return jnp.stack([jnp.roll(image, -1, axis) - image for axis in (-2, -1)])


def gradient_adjoint(field: AnyArray) -> Array:
    """D' g: the adjoint of `gradient`."""
    return jnp.roll(field[0], 1, -2) - field[0] + jnp.roll(field[1], 1, -1) - field[1]


def gradient_power(shape: tuple[int, ...]) -> Array:
    """The eigenvalues of D'D on the real FFT grid of `shape`."""
    down, across = (4 * np.sin(np.pi * f) ** 2 for f in (np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1])))
    return jnp.asarray(down[:, None], jnp.float32) + jnp.asarray(across, jnp.float32)


def gaussian_spectrum(sigma: AnyArray | float, shape: tuple[int, ...]) -> Array:
    """The transfer function of a nearly Gaussian blur of deviation `sigma` pixels."""
    return jnp.exp(-0.5 * sigma**2 * gradient_power(shape))


def smooth(planes: AnyArray, sigma: AnyArray | float) -> Array:
    """A periodic, nearly Gaussian blur of deviation `sigma` pixels."""
    return convolve(planes, gaussian_spectrum(sigma, planes.shape[-2:]))


def local_minimum(plane: AnyArray, side: AnyArray | float) -> Array:
    """The least value within about `side` / 2 pixels, for a side of up to 243."""

    def widen(plane: Array, reach: Array) -> tuple[Array, None]:
        for axis in (-2, -1):
            plane = jnp.minimum(plane, jnp.minimum(jnp.roll(plane, reach, axis), jnp.roll(plane, -reach, axis)))
        return plane, None

    covered = jnp.minimum((3 ** jnp.arange(6) - 1) // 2, jnp.int32(side) // 2)  # each pass can treble the window
    return jax.lax.scan(widen, jnp.asarray(plane), jnp.diff(covered))[0]


def multiplicity(width: int) -> np.ndarray:
    """How often each column of a real FFT stands in the whole spectrum of an image `width` pixels wide."""
    return np.where(2 * np.arange(width // 2 + 1) % width == 0, 1, 2).astype(np.float32)


def wrapped(image: AnyArray, margin: int) -> Array:
    """The image with a periodic margin."""
    return jnp.pad(image, [(0, 0)] * (image.ndim - 2) + [(margin, margin)] * 2, "wrap")


def shifts(image: AnyArray) -> dict[tuple[int, int], Array]:
    """For each step (down, across) in -1..1, the pixel that far from each pixel."""
    height, width = image.shape[-2:]
    padded = wrapped(image, 1)
    return {(i - 1, j - 1): padded[..., i : i + height, j : j + width] for i in range(3) for j in range(3)}


def neighbours(image: AnyArray, axis: int) -> tuple[Array, Array, Array]:
    """Each pixel's predecessor along `axis`, itself, and its successor."""
    return jnp.roll(image, 1, axis), image, jnp.roll(image, -1, axis)


def median_filter(image: AnyArray) -> Array:
    """The median of three across, then of three down: a cheap 3x3 filter that removes impulses."""
    for axis in (-1, -2):
        a, b, c = neighbours(stored(image), axis)  # or XLA computes its input nine times
        image = jnp.maximum(jnp.minimum(a, b), jnp.minimum(jnp.maximum(a, b), c))
    return stored(image)


@jax.jit
def _blur(sharp: AnyArray, kernel: AnyArray) -> Array:
    planes = to_planes(sharp)
    height, width = planes.shape[1:]
    top, left = kernel.shape
    shape = [fft.next_fast_len(n + 2 * k, real=True) for n, k in zip((height, width), kernel.shape)]
    padded = jnp.pad(planes, [(0, 0), (top, shape[0] - height - top), (left, shape[1] - width - left)], "edge")
    blurred = convolve(padded, transfer_function(kernels.normalise(kernel), padded.shape[1:]))
    return from_planes(blurred[:, top : top + height, left : left + width], sharp.ndim)


def blur(sharp: AnyArray, kernel: AnyArray) -> Array:
    """Convolves an image with a kernel scaled to sum to 1. The edges are extended, and the shape is kept.

    >>> dot = np.zeros((1, 5), "f4"); dot[0, 2] = 1
    >>> np.asarray(blur(dot, [[0, 7, 3]])).round(2) + 0
    array([[0. , 0. , 0.7, 0.3, 0. ]], dtype=float32)
    """
    return _blur(checks.check_layout(sharp), checks.check_kernel(kernel))


def blur_adjoint(image: AnyArray, kernel: AnyArray) -> Array:
    """The transpose of `blur`, extension of the edges included."""
    values = checks.check_layout(image)
    values = from_planes(to_planes(values), values.ndim)
    return jax.vjp(lambda sharp: blur(sharp, kernel), values)[1](values)[0]
