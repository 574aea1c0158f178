"""Banks of learned 3x3 filters, applied periodically as sums of shifted slices (far faster than `lax.conv` here)."""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy.fft import dct

from hqdeblur.core.arrays import AnyArray, stored
from hqdeblur.core.operators import sum_planes, wrapped
from hqdeblur.core.shrinkage import shrinkage_table, table_shrinkage

TAPS = list(itertools.product(range(3), repeat=2))
_COSINES = dct(np.eye(3), norm="ortho", axis=0)
DCT_BASIS = np.kron(_COSINES, _COSINES)[1:].astype(np.float32)  # the 8 of zero mean, each flattened


def unit_filters(coefficients: AnyArray) -> Array:
    """(N, 8) coefficients on `DCT_BASIS` as (N, 3, 3) filters of zero mean and unit norm."""
    unit = coefficients * jax.lax.rsqrt(jnp.sum(coefficients**2, 1, keepdims=True) + 1e-12)
    return jnp.matmul(unit, DCT_BASIS, precision="highest").reshape(-1, 3, 3)


def _inner(image: Array, taps: Array) -> Array:
    """Convolves with one 3x3 filter, where the filter lies wholly inside the image."""
    height, width = image.shape[-2:]
    return sum_planes([taps[i, j] * image[..., 2 - i : height - i, 2 - j : width - j] for i, j in TAPS])


def apply_filters(image: AnyArray, filters: Array) -> Array:
    """F_i x for each of the (N, 3, 3) convolution filters, stacked on a new first axis."""
    return jax.vmap(_inner, (None, 0))(wrapped(image, 1), filters)


def filters_adjoint(responses: Array, filters: Array) -> Array:
    """The sum of F_i' v_i: the adjoint of `apply_filters`."""
    return jax.vmap(_inner)(wrapped(responses, 1), filters[:, ::-1, ::-1]).sum(0)


def kept_by_shrinkage(image: Array, filters: Array, weights: AnyArray) -> Array:
    """The sum of F_i' (F_i x - phi_i(F_i x)), one filter at a time, so that no stack of responses is held."""
    padded = wrapped(image, 2)

    def add(total: Array, bank: tuple[Array, Array]) -> tuple[Array, None]:
        taps, table = bank
        response = stored(_inner(padded, taps))
        return total + _inner(stored(response - table_shrinkage(response, table)), taps[::-1, ::-1]), None

    return jax.lax.scan(add, jnp.zeros_like(image), (filters, jax.vmap(shrinkage_table)(weights)))[0]


def filters_power(filters: Array, shape: tuple[int, ...]) -> Array:
    """The eigenvalues of the sum of F_i' F_i on the real FFT grid of `shape`."""
    lags = np.arange(3)[:, None] - np.arange(3)
    down, across = (2 * np.pi * f[:, None, None] * lags for f in (np.fft.fftfreq(shape[0]), np.fft.rfftfreq(shape[1])))
    rows = np.stack([np.cos(down), -np.sin(down)]).astype(np.float32)
    columns = np.stack([np.cos(across), np.sin(across)]).astype(np.float32)
    return jnp.einsum("nij,nkl,shik,swjl->hw", filters, filters, rows, columns, precision="highest")


def shrink_each(responses: Array, weights: AnyArray) -> Array:
    """phi_i(v_i): each response through the learned shrinkage of its own row of the (N, 53) `weights`."""
    return jax.vmap(table_shrinkage)(responses, jax.vmap(shrinkage_table)(weights))
