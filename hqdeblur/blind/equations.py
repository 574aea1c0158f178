"""Least squares for the kernel given the image, which both estimators share."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import next_fast_len

from hqdeblur import kernels
from hqdeblur.core.arrays import AnyArray
from hqdeblur.core.operators import convolve, power, sum_planes, transfer_function


class KernelEquations(NamedTuple):
    """The data's cost near the present kernel k: (k' - k) H (k' - k) / 2 - pull (k' - k).

    Attributes:
        pull: on the kernel's frame, the correlation of the sharp edges with the residual.
        hessian: the eigenvalues of H, the edges' autocorrelation, on a `lag_shape` grid.
        diagonal: H's diagonal entry.
        error: the standard error of `pull`.
    """

    pull: Array
    hessian: Array
    diagonal: Array
    error: Array


def lag_shape(kernel_shape: tuple[int, ...]) -> tuple[int, ...]:
    """A periodic grid with room for the difference of any two positions in the kernel."""
    return tuple(2 * next_fast_len(side, real=True) for side in kernel_shape)


def within(kernel_shape: tuple[int, ...], size: Array) -> Array:
    """True on the entries of a kernel's frame that lie in a central square of side `size`."""
    rows, columns = (abs(jnp.arange(side) - c) for side, c in zip(kernel_shape, kernels.centre(kernel_shape)))
    return jnp.maximum(rows[:, None], columns) <= size / 2


def about_origin(plane: AnyArray, shape: tuple[int, ...]) -> AnyArray:
    """The entries of a periodic plane around [0, 0], as a frame of `shape` with that entry at its centre."""
    rows, columns = ((np.arange(side) - c) % n for side, c, n in zip(shape, kernels.centre(shape), plane.shape))
    return plane[rows][:, columns]


def filter_kernel(kernel: Array, eigenvalues: Array) -> Array:
    """Applies a shift-invariant matrix, given on the `lag_shape` grid, to a kernel."""
    padded = jnp.pad(kernel, [(0, n - side) for n, side in zip(lag_shape(kernel.shape), kernel.shape)])
    return convolve(padded, eigenvalues)[: kernel.shape[0], : kernel.shape[1]]


def kernel_equations(
    pulling: Array, residual: Array, edges: Array, shape: tuple[int, ...], kernel_shape: tuple[int, ...]
) -> KernelEquations:
    """The normal equations of least squares for the kernel, from the real FFTs of stacks of fields.

    Args:
        pulling: the sharp image's edges, as they are correlated with the residual.
        residual: the blurred image's edges less the model's, each times its weight.
        edges: the sharp image's edges, each times the root of the weight with which it is seen.
        shape: of a field.
        kernel_shape: the kernel's frame.
    """
    lags = lag_shape(kernel_shape)
    pull = jnp.fft.irfft2(sum_planes(residual * jnp.conj(pulling)), shape)
    auto = jnp.fft.irfft2(sum_planes(power(edges)), shape)
    hessian = transfer_function(about_origin(auto, lags), lags).real
    error = jnp.sqrt(jnp.mean(pull**2) + 1e-16)  # most lags hold no signal
    return KernelEquations(about_origin(pull, kernel_shape), hessian, auto[0, 0] + 1e-8, error)


def nonnegative_minimum(kernel: Array, hessian: Array, target: Array, steps: int) -> Array:
    """Minimises k H k / 2 - target k over k >= 0 by FISTA, from `kernel`."""
    rate = 1 / (hessian.max() + 1e-12)

    def step(state: tuple[Array, Array], index: Array) -> tuple[tuple[Array, Array], None]:
        previous, ahead = state
        new = jax.nn.relu(ahead - rate * (filter_kernel(ahead, hessian) - target))
        return (new, new + index / (index + 3) * (new - previous)), None

    return jax.lax.scan(step, (kernel, kernel), jnp.arange(steps, dtype=jnp.float32))[0][0]
