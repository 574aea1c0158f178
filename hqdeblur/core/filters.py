"""Banks of learned 3x3 filters, applied periodically as sums of shifted slices (far faster than `lax.conv` here)."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import dct

from hqdeblur.core.arrays import AnyArray
from hqdeblur.core.operators import shifts
from hqdeblur.core.shrinkage import shrinkage_table, table_shrinkage

TAPS = list(itertools.product(range(3), repeat=2))
_COSINES = dct(np.eye(3), norm="ortho", axis=0)
DCT_BASIS = np.kron(_COSINES, _COSINES)[1:].astype(np.float32)  # the 8 of zero mean, each flattened


def unit_filters(coefficients: AnyArray) -> Array:
    """(N, 8) coefficients on `DCT_BASIS` as (N, 3, 3) filters of zero mean and unit norm."""
    unit = coefficients * jax.lax.rsqrt(jnp.sum(coefficients**2, 1, keepdims=True) + 1e-12)
    return jnp.matmul(unit, DCT_BASIS, precision="highest").reshape(-1, 3, 3)


def apply_filters(image: AnyArray, filters: Array) -> Array:
    """F_i x for each of the (N, 3, 3) convolution filters, stacked on a new first axis."""
    at = shifts(image)
    return jnp.tensordot(filters.reshape(-1, 9), jnp.stack([at[1 - i, 1 - j] for i, j in TAPS]), 1, precision="highest")


def filters_adjoint(responses: Array, filters: Array) -> Array:
    """The sum of F_i' v_i: the adjoint of `apply_filters`."""
    by_tap = jnp.tensordot(filters.reshape(-1, 9).T, responses, 1, precision="highest")
    return jnp.asarray(sum(jnp.roll(plane, (1 - i, 1 - j), (-2, -1)) for plane, (i, j) in zip(by_tap, TAPS)))


def filters_power(filters: Array, shape: tuple[int, ...]) -> Array:
    """The eigenvalues of the sum of F_i' F_i on the real FFT grid of `shape`."""
    lags = np.arange(3)[:, None] - np.arange(3)
    down, across = (2 * np.pi * f[:, None, None] * lags for f in (np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1])))
    rows = np.stack([np.cos(down), -np.sin(down)]).astype(np.float32)
    columns = np.stack([np.cos(across), np.sin(across)]).astype(np.float32)
    return jnp.einsum("nij,nkl,shik,swjl->hw", filters, filters, rows, columns, precision="highest")


def shrink_each(responses: Array, weights: AnyArray) -> Array:
    """phi_i(v_i): each response through the learned shrinkage of its own row of the (N, 53) `weights`."""
    shrunk = [table_shrinkage(response, shrinkage_table(row)) for response, row in zip(responses, weights)]
    return jnp.stack(shrunk) if shrunk else responses
