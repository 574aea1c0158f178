"""Shrinkage functions: argmin over z of (x - z)^2 / 2 + R(z), for a fixed penalty R or learned without one.

Values are on the scale 0..1. The radial basis functions are those of Schmidt and Roth's shrinkage fields, as Dong et
al. 2018 use them: they and their weights are defined on 0..255.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur.core.arrays import AnyArray, stored

LEVELS = 255.0
RBF_CENTRES = np.arange(-260, 261, 10, dtype=np.float32)
RBF_PRECISION = 0.01
REACH = float(RBF_CENTRES[-1]) / LEVELS  # past the last centre, a learned shrinkage goes on with slope 1
TABLE_INPUTS = np.linspace(-REACH, REACH, 1041, dtype=np.float32)  # every half level


@jax.jit
def soft_threshold(values: AnyArray, threshold: AnyArray) -> Array:
    """The shrinkage of R(z) = threshold * |z|, and the TV step of Dong et al. (eq. 8).

    >>> soft_threshold(np.array([-3.0, 0.5, 2.0]), 1.0).tolist()
    [-2.0, 0.0, 1.0]
    """
    return values - jnp.clip(values, -threshold, threshold)


@jax.jit
def quadratic_shrinkage(values: AnyArray, weight: AnyArray) -> Array:
    """The shrinkage of R(z) = weight * z^2 / 2: a straight line."""
    return values / (1 + weight)


@jax.jit
def lorentzian_shrinkage(values: AnyArray, scale: AnyArray) -> Array:
    """The shrinkage that makes the data term Lorentzian: x minus the slope of scale^2 log(1 + (x / scale)^2) / 2.

    This is the additive half-quadratic form (Geman and Yang): small residuals are kept, and large ones given up.
    """
    return values - values / (1 + (values / scale) ** 2)


def _basis(values: AnyArray) -> Array:
    return jnp.exp(-RBF_PRECISION / 2 * (LEVELS * jnp.asarray(values)[..., None] - RBF_CENTRES) ** 2) / LEVELS


@jax.jit
def rbf_shrinkage(values: AnyArray, weights: AnyArray) -> Array:
    """phi(x) = sum_j pi_j exp(-alpha / 2 (x - mu_j)^2), with the 53 `weights` pi (Dong et al., eq. 11 and 12)."""
    inside = jnp.clip(values, -REACH, REACH)
    return jnp.matmul(_basis(inside), weights, precision="highest") + (values - inside)


@jax.jit
def shrinkage_table(weights: AnyArray) -> Array:
    """`rbf_shrinkage` at `TABLE_INPUTS`, for `table_shrinkage`."""
    return rbf_shrinkage(TABLE_INPUTS, weights)


@jax.jit
def table_shrinkage(values: AnyArray, table: AnyArray) -> Array:
    """`rbf_shrinkage` by linear interpolation in its table, which is many times faster."""
    step = 2 * REACH / (len(table) - 1)
    slopes = jnp.pad(jnp.diff(table) / step, 1, constant_values=1)  # a line for each interval, and one past each end
    offsets = jnp.pad(table, (1, 0), "edge") - slopes * np.pad(
        np.linspace(-REACH, REACH, len(table), dtype=np.float32), (1, 0), "edge"
    )
    index = jnp.clip(values * (1 / step) + (REACH / step + 1), 0, len(table)).astype(jnp.int32)
    offset, slope = (
        line.at[index].get(mode="promise_in_bounds", wrap_negative_indices=False) for line in stored((offsets, slopes))
    )
    return offset + slope * values


def fit_rbf(targets: AnyArray) -> Array:
    """The weights whose `rbf_shrinkage` is nearest, by least squares, to `targets` at `TABLE_INPUTS`."""
    return jnp.linalg.lstsq(_basis(TABLE_INPUTS), targets)[0]
