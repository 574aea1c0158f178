"""The E-step: which pixels the blur model explains."""

import jax
import jax.numpy as jnp
from jax import Array

from hqdeblur.core.arrays import AnyArray, is_black, is_white, namespace
from hqdeblur.core.canvas import Canvas
from hqdeblur.core.operators import convolve, mean_plane, median_filter, smooth

INLIER_PRIOR = 0.9  # Cho et al. 2011
SIGMA = 5 / 255  # the same; it covers errors of the kernel as well as noise
RIPPLED = 245.5 / 255  # JPEG's ripples take a blown-out area down to about this
BLOCKY = 1.08  # times the average roughness: uncompressed pictures stay under 1.05, and JPEGs of quality 95 reach 1.1


@jax.jit
def inlier_probability(
    blurred: AnyArray, reblurred: AnyArray, sigma: AnyArray = SIGMA, prior: AnyArray = INLIER_PRIOR
) -> Array:
    """E[r] of Nguyen et al., eq. 16: Gaussian inliers against outliers that are uniform on 0..1.

    `blurred` is b, `reblurred` is f = k * l, `sigma` is delta and `prior` is P. Where f leaves the sensor's range, the
    pixel was clipped, and is an outlier. A float image that itself leaves 0..1 extends the range there.

    >>> inlier_probability(jnp.array([0.5, 0.9, 1.0]), jnp.array([0.5, 0.5, 1.01])).round(1).tolist()
    [1.0, 0.0, 0.0]
    """
    in_range = ((reblurred >= 0) | (blurred < 0)) & ((reblurred <= 1) | (blurred > 1))
    inlier = prior * jnp.exp(-0.5 * ((blurred - reblurred) / sigma) ** 2) / (sigma * (2 * jnp.pi) ** 0.5)
    return in_range * inlier / (inlier + 1 - prior)


def inliers_of(blurred: AnyArray, reblurred: AnyArray, mask: AnyArray, noise: AnyArray) -> Array:
    """The (H, W) trust map for a method that is robust to outliers but keeps no weights of its own."""
    return mask * mean_plane(inlier_probability(blurred, jnp.maximum(reblurred, 0), jnp.hypot(noise, SIGMA)))


def total_noise(canvas: Canvas) -> Array:
    """The deviation of the noise with salt and pepper counted in, for a method that has no model of outliers."""
    difference = canvas.blurred - median_filter(canvas.blurred)
    impulses = canvas.mask * ((is_white(canvas.blurred) | is_black(canvas.blurred)) & (abs(difference) > 0.1))
    return jnp.sqrt(canvas.noise**2 + (impulses * difference**2).mean() / (canvas.mask.mean() + 1e-9))


def was_jpeg(plane: AnyArray) -> AnyArray:
    """Whether every eighth row, and every eighth column, is rougher than average. JPEG's blocks may start anywhere."""
    xp, ratios = namespace(plane), []
    for axis in (0, 1):
        roughness = xp.minimum(abs(xp.diff(plane, 3, axis)), 0.03).sum(1 - axis)
        phases = roughness[: len(roughness) // 8 * 8].reshape(-1, 8).sum(0)
        ratios.append(phases.max() / (phases.mean() + 1e-9))
    return xp.minimum(*ratios) > BLOCKY


def blown_out(blurred: AnyArray) -> Array:
    """The white pixels, and in a JPEG the nearly white ones among them, which compression has taken below white."""
    white, compressed = is_white(blurred), was_jpeg(mean_plane(blurred))
    return white | (compressed & (blurred > RIPPLED) & (blurred < 1) & (smooth(jnp.float32(white), 2.0) > 0.15))


def clipped_residual(canvas: Canvas, latent: Array, clipping: AnyArray = True, white: Array | None = None) -> Array:
    """b - K l on the observed pixels. With `clipping`, it is 0 where the sensor's range explains the difference.

    `white` marks the pixels that saturated, if they are not simply the white ones.
    """
    residual = canvas.blurred - convolve(latent, canvas.otf)
    white = is_white(canvas.blurred) if white is None else white
    explained = (white & (residual < 0)) | (is_black(canvas.blurred) & (residual > 0))
    return canvas.mask * jnp.where(explained & clipping, 0.0, residual)
