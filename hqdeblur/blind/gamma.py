"""How much of a tone curve to undo before solving.

A camera bends its values after the blur, which is then not linear in them, and a solver draws dark halos beside bright
things. The test here works out what such a curve adds at each edge, takes that away, and asks whether the photograph
has become easier to explain.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from hqdeblur import kernels
from hqdeblur.blind import judge, levels, trial
from hqdeblur.core import operators as op
from hqdeblur.core.outliers import was_jpeg

TRIED = 1.5  # the gamma whose mark is looked for
LONGEST = 45  # pixels: a longer kernel is tried on a coarser level
# These were fitted on generated photographs. Undoing a camera's whole gamma of 2.2 is worse, as it stretches the noise.
MISFIT = 1.6  # the weight of the residuals' cost beside that of the gradients
DOUBT = 0.002  # the least `evidence` that counts
LEAST, SLOPE, MOST = 1.15, 4.0, 1.6  # the gamma at no evidence, its growth, and its limit
PRESUMED = 1.2  # in a JPEG, which nearly always has a curve. More gains little, and costs some photographs 1 dB.


@jax.jit
def evidence(level: levels.Level, kernel: Array, margin: Array) -> Array:
    """By how much the logarithm of a sparse deconvolution's cost falls, once the mark of a gamma is taken away."""
    _, counted, gain, otf, noise = trial.setting(level, kernel, margin)

    def attempt(mark: Array, _: None) -> tuple[Array, Array]:
        latent, misfit = trial.deconvolve(level, gain * (level.grey - mark), otf, noise)
        energy = op.sum_planes(op.gradient(latent) ** 2) / 2
        gradients, residuals = trial.log_means([jnp.log1p(energy / 1e-4), jnp.log1p(misfit)], counted)
        sharp = jnp.clip(latent / gain, 0.02, 1.5)
        bent = jax.nn.relu(op.convolve(sharp**TRIED, otf)) ** (1 / TRIED)
        return bent - op.convolve(sharp, otf), gradients + MISFIT * residuals

    before, after = jax.lax.scan(attempt, jnp.zeros_like(level.grey), length=2)[1]
    return before - after


def estimate_gamma(pyramid: levels.Pyramid, kernel: np.ndarray) -> float:
    """The power of the photograph that `kernel` is best undone on. It is 1 unless a tone curve or a JPEG shows."""
    span = max(kernels.extent(kernel))
    scale = max(each for each in levels.scales(span) if each * span <= LONGEST)
    kernel = levels.zoom(kernel, scale, judge.FRAME).astype(np.float32)
    window, margin = judge.trial_window(pyramid(scale), judge.trial_span([kernel]))
    found = float(evidence(window, kernel, margin))
    if was_jpeg(pyramid(1).grey):
        return min(max(PRESUMED + SLOPE * found, 1.0), MOST)
    return min(LEAST + SLOPE * found, MOST) if found > DOUBT else 1.0


def unbent(level: levels.Level, gamma: float) -> levels.Level:
    """The level for a kernel's last pass. A power over `MOST` gains no more there, and spoils some kernels."""
    return level._replace(grey=level.grey ** min(gamma, MOST))
