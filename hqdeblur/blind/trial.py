"""What a photograph says of a kernel: how a quick deconvolution with it turns out, and whether their spectra agree."""

from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import fft, ndimage

from hqdeblur.blind.levels import Level, contrast
from hqdeblur.core import operators as op
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution

ROUNDS, CG_STEPS = 7, 4
CONTRAST = 0.035  # the level is scaled to this root-mean-square gradient
MARK = 13  # pixels: what is narrower than this stands on the ground
LAGS, TAPER = 96, 20.0  # spectra are taken from this many lags of the autocorrelation, under a Gaussian of this width


class Setting(NamedTuple):
    """What a trial needs besides the level."""

    inside: Array  # 1 away from the border
    counted: Array  # the same, but small near clipped pixels
    gain: Array  # brings the level to `CONTRAST`
    otf: Array
    noise: Array  # its variance, after the gain


def setting(level: Level, kernel: Array, margin: Array) -> Setting:
    """For a trial of `kernel` that leaves out a `margin` around the border and the lights."""
    shape, inside = level.mask.shape, op.local_minimum(level.mask, margin)
    counted = inside * (op.local_minimum(1 - level.clipped, margin) + 0.05)
    gain = CONTRAST / contrast(level, counted)
    otf = op.transfer_function(kernel, shape) * op.gaussian_spectrum(0.4, shape)
    return Setting(inside, counted, gain, otf, 0.006**2 + (gain * level.noise) ** 2)


def deconvolve(level: Level, blurred: Array, otf: Array, noise: Array) -> tuple[Array, Array]:
    """The latent image under a sparse prior, and its squared residuals in units of the variance `noise`."""
    usable, laplacian = level.mask * (level.clipped < 0.1), op.gradient_power(blurred.shape)

    def round_(state: tuple[Array, Array], caution: Array) -> tuple[tuple[Array, Array], None]:
        latent, residual = state
        stiffness = 0.6 * noise / (op.sum_planes(op.gradient(latent) ** 2) / 2 + 1e-4 + 0.04 * caution)
        prior = Quadratic(lambda image: op.gradient_adjoint(stiffness * op.gradient(image)), 500 * noise * laplacian)
        weight = (usable + 0.02 * level.mask) / (1 + 0.1 * residual**2 / (noise * (1 + 30 * caution)))
        return weighted_deconvolution(blurred, otf, weight, prior, latent, CG_STEPS), None

    latent, residual = jax.lax.scan(round_, (blurred, jnp.zeros_like(blurred)), 0.35 ** jnp.arange(ROUNDS))[0]
    return latent, usable * residual**2 / noise


def log_means(terms: Sequence[Array], weight: Array) -> Array:
    """The logarithm of each term's weighted mean."""
    return jnp.log(jnp.stack([jnp.sum(weight * term) for term in terms]) / (weight.sum() + 1e-9) + 1e-6)


def _at_marks(level: Level, latent: Array, inside: Array) -> Array:
    """Statistics around the brightest thin marks, which the right kernel draws together."""
    ground = op.smooth(-op.local_minimum(-op.local_minimum(level.grey, MARK), MARK), 2.0)
    height = -op.local_minimum(jnp.minimum(ground - level.grey, 0), MARK + 2)
    above, slope = jax.nn.relu(latent - ground), jnp.sqrt(op.sum_planes(op.gradient(latent) ** 2))
    terms = [above, jnp.sqrt(above), above**2, slope, jnp.sqrt(slope), slope**2, jax.nn.relu(ground - latent) + 0.003]
    return log_means(terms, inside * height**3)


@jax.jit
def statistics(level: Level, kernel: Array, margin: Array) -> Array:
    """Logarithms of statistics of a sparse deconvolution. Leftover blur and ringing both make it less sparse.

    The first three are the mean gradient to the powers 2, 1 and 1/2, and the last is the noise's deviation.
    """
    inside, counted, gain, otf, noise = setting(level, kernel, margin)
    shape, blurred = level.mask.shape, gain * level.grey
    latent, misfit = deconvolve(level, blurred, otf, noise)

    energy = op.sum_planes(op.gradient(latent) ** 2) / 2
    size, darker = jnp.sqrt(energy), jax.nn.relu(op.local_minimum(blurred, 4 * margin) - latent)
    flat = 1 / (jax.nn.relu(op.smooth(op.sum_planes(op.gradient(blurred) ** 2), margin / 3)) + 4 * noise + 1e-4)
    terms = [
        energy,
        size,
        jnp.sqrt(size),
        jnp.log1p(energy / 1e-3),
        jnp.log1p(misfit),
        misfit,
        darker + 1e-4,
        flat * size,
    ]
    spectrum = op.sum_planes(op.power(jnp.fft.rfft2(op.gradient(latent) * counted)))
    peaked = jnp.mean((spectrum / (spectrum.mean() + 1e-12)) ** 2)
    determinant = jnp.mean(jnp.log1p(op.power(otf) / (1000 * noise * (op.gradient_power(shape) + 1e-3))))
    whole = jnp.log(jnp.stack([peaked, determinant, jnp.sqrt(noise)]) + 1e-6)
    return jnp.concatenate([log_means(terms, counted), _at_marks(level, jnp.clip(latent / gain, 0, 1), inside), whole])


def ripples(level: Level, kernels: Sequence[np.ndarray]) -> np.ndarray:
    """For each kernel, the log distance and the correlation between its cepstrum and the level's.

    A blur prints the dips of its spectrum on the photograph's, which is otherwise a smooth slope down to the noise.
    """
    lags = np.fft.fftfreq(LAGS, 1 / LAGS).astype(int)
    distance, slope = np.hypot(lags[:, None], lags), np.asarray(op.gradient_power((LAGS, LAGS))) + 0.02
    taper = np.exp(-0.5 * (distance / TAPER) ** 2)
    weight = taper * (distance > 2) * distance / np.hypot(1, distance / 15)

    def spectrum(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        power = fft.rfft2(taper * fft.irfft2(op.power(fft.rfft2(plane, shape)), shape)[lags][:, lags]).real
        return np.maximum(power, 1e-4 * power.mean() + 1e-20)

    detail = ndimage.laplace(level.grey) * ndimage.minimum_filter(level.mask, 3)
    detail /= np.sqrt(ndimage.gaussian_filter(detail**2, 8) + 0.5 * np.mean(detail**2) + 1e-12)  # evens out the edges
    seen = spectrum(detail, detail.shape) / slope**2
    noise, low, cepstrum = (
        np.median(seen[slope > 5]),
        (slope > 0.04) & (slope < 0.32),
        weight * fft.irfft2(np.log(seen)),
    )
    rows = []
    for kernel in kernels:
        expected = spectrum(kernel, (LAGS, LAGS)) / slope**1.1
        own = weight * fft.irfft2(np.log(expected * np.exp(np.log(seen / expected)[low].mean()) + noise))
        correlation = np.sum(cepstrum * own) / np.sqrt((np.sum(cepstrum**2) + 1e-9) * (np.sum(own**2) + 0.3))
        rows.append([np.log(np.sum((cepstrum - own) ** 2) + 1e-9), correlation])
    return np.array(rows)
