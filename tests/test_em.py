import numpy as np
from pictures import dense
from scipy import ndimage, stats

from hqdeblur.core.canvas import Canvas
from hqdeblur.core.operators import transfer_function
from hqdeblur.core.outliers import inlier_probability
from hqdeblur.solvers import em


def test_the_e_step_is_equation_16():
    blurred, reblurred = np.random.default_rng(0).uniform([[0], [-0.2]], [[1], [1.2]], (2, 500))
    inlier = 0.8 * stats.norm.pdf(blurred, reblurred, 0.1)
    expected = np.where((reblurred >= 0) & (reblurred <= 1), inlier / (inlier + 0.2), 0)
    np.testing.assert_allclose(inlier_probability(blurred, reblurred, 0.1, 0.8), expected, atol=1e-5)


def test_the_m_step_is_the_dense_minimiser_of_equation_18():
    rng, shape = np.random.default_rng(0), (6, 7)
    (blurred, latent, inliers), kernel = rng.random((3, 1, *shape), "f4"), rng.random((3, 3), "f4") / 4
    weights = em.prior_weights(latent, 0.01, 0.05, 0.0)
    blur = dense(lambda x: ndimage.convolve(x, kernel, mode="wrap"), shape)
    slopes = dense(lambda x: [np.roll(x, -1, axis) - x for axis in (0, 1)], shape)
    omega = 0.01 * np.hypot(slopes @ latent.ravel(), 0.05) ** (0.8 - 2)
    data = blur.T * inliers.ravel()
    expected = np.linalg.solve(data @ blur + slopes.T * omega @ slopes, data @ blurred.ravel())
    canvas = Canvas(blurred, np.ones(shape, "f4"), transfer_function(kernel, shape), 0.01)
    np.testing.assert_allclose(em.m_step(canvas, latent, inliers, weights, steps=50).ravel(), expected, atol=1e-3)
