import subprocess
import sys

import jax
import numpy as np
import pytest
from pictures import dense
from scipy import ndimage, signal

import hqdeblur
from hqdeblur.core import filters, layers
from hqdeblur.core import operators as op
from hqdeblur.core.least_squares import Quadratic, weighted_deconvolution
from hqdeblur.solvers import em

SHAPES = [((9, 9), (3, 3)), ((8, 12), (4, 4)), ((11, 6), (4, 5)), ((7, 10), (1, 2))]


def arrays(*shapes):
    rng = np.random.default_rng(0)
    return [rng.random(shape, "f4") for shape in shapes]


@pytest.mark.parametrize(("shape", "kernel_shape"), SHAPES)
def test_blur_and_convolve_agree_with_scipy(shape, kernel_shape):
    image, kernel = arrays(shape, kernel_shape)
    padding = [((k - 1) // 2, k // 2) for k in kernel_shape]
    expected = signal.convolve2d(np.pad(image, padding, "edge"), kernel / kernel.sum(), "valid")
    np.testing.assert_allclose(hqdeblur.blur(image, kernel), expected, atol=1e-5)
    periodic = op.convolve(image, op.transfer_function(kernel, shape))
    np.testing.assert_allclose(periodic, ndimage.convolve(image, kernel, mode="wrap"), atol=1e-5)


@pytest.mark.parametrize(("shape", "kernel_shape"), SHAPES)
def test_adjoints(shape, kernel_shape):
    image, kernel, bank = arrays(shape, kernel_shape, (5, 3, 3))
    otf = op.transfer_function(kernel, shape)
    for forward, adjoint in [
        (lambda x: hqdeblur.blur(x, kernel), lambda y: op.blur_adjoint(y, kernel)),
        (lambda x: op.convolve(x, otf), lambda y: op.correlate(y, otf)),
        (op.gradient, op.gradient_adjoint),
        (em.derivatives, em.derivatives_adjoint),
        (lambda x: filters.apply_filters(x, bank), lambda y: filters.filters_adjoint(y, bank)),
    ]:
        result = np.asarray(forward(image))
        other = np.random.default_rng(1).standard_normal(result.shape, "f4")
        assert np.vdot(result, other) == pytest.approx(np.vdot(image, adjoint(other)), abs=2e-4, rel=1e-5)


def test_blur_puts_the_echo_to_the_right_in_every_channel():
    dot, kernel = np.zeros((9, 9, 3), np.uint8), np.zeros((5, 5))
    dot[4, 4], kernel[2, 2], kernel[2, 4] = 255, 0.7, 0.3
    np.testing.assert_allclose(hqdeblur.blur(dot, kernel)[4, 4:7], [[0.7] * 3, [0] * 3, [0.3] * 3], atol=1e-5)


def test_filters_are_scipys_convolutions_and_their_power_is_their_spectrum():
    image, bank = arrays((7, 10), (4, 3, 3))
    expected = [ndimage.convolve(image, taps, mode="wrap") for taps in bank]
    np.testing.assert_allclose(filters.apply_filters(image, bank), expected, atol=1e-5)
    power = np.sum(abs(np.fft.rfft2(bank, image.shape)) ** 2, 0)
    np.testing.assert_allclose(filters.filters_power(bank, image.shape), power, atol=1e-4)


@pytest.mark.parametrize("shape", [(6, 7), (7, 6)])
def test_linear_solves_match_dense_ones(shape):
    blurred, kernel, weight = arrays(shape, (3, 2), shape)
    otf = op.transfer_function(kernel, shape)
    blur = dense(lambda x: ndimage.convolve(x, kernel, mode="wrap"), shape)
    slopes = dense(lambda x: [np.roll(x, -1, axis) - x for axis in (0, 1)], shape)
    even = np.linalg.solve(blur.T @ blur + slopes.T @ slopes, blurred.ravel())
    np.testing.assert_allclose(op.fft_solve(blurred, op.power(otf) + op.gradient_power(shape)).ravel(), even, atol=1e-5)

    weighted = blur.T * weight.ravel()
    expected = np.linalg.solve(weighted @ blur + slopes.T @ slopes, weighted @ blurred.ravel() + 0.5)
    prior = Quadratic(lambda x: op.gradient_adjoint(op.gradient(x)), op.gradient_power(shape), 0.5)
    latent, residual = weighted_deconvolution(blurred, otf, weight, prior, 0 * blurred, 20)
    np.testing.assert_allclose(latent.ravel(), expected, atol=1e-4)
    np.testing.assert_allclose(residual.ravel(), blurred.ravel() - blur @ expected, atol=1e-4)


def test_the_convolution_layers_own_derivative_is_right():
    from jax.test_util import check_grads

    check_grads(layers.conv, arrays((5, 6, 2), (18, 3)), order=1, eps=0.1)


def test_exact_operations_ask_for_full_precision():
    from hqdeblur.blind import levels

    def exact(image, kernel):
        params = jax.tree.map(lambda leaf: leaf[:1], hqdeblur.default_params("cascade-impulse"))
        restored = hqdeblur.deblur(hqdeblur.blur(image, kernel), kernel, params=params).image
        return levels.resize(restored, 0.5), levels.zoom(kernel, 1.4, 5)

    products = [
        line for line in jax.jit(exact).lower(*arrays((9, 9), (3, 3))).as_text().splitlines() if "dot_general" in line
    ]
    assert products
    assert all("HIGHEST" in line for line in products)
    assert jax.config.jax_default_matmul_precision is None


@pytest.mark.parametrize("shape", [(1, 3), (6, 5), (8, 4), (11, 2)])
@pytest.mark.parametrize("channels", [2, layers.WIDE])
@jax.default_matmul_precision("highest")
def test_the_convolution_layer_is_scipys_correlation(shape, channels):
    features, weights = arrays((*shape, channels), (3, 3, channels, 2))
    expected = [
        sum(ndimage.correlate(features[..., c], weights[:, :, c, o], mode="constant") for c in range(channels))
        for o in range(2)
    ]
    np.testing.assert_allclose(jax.jit(layers.conv)(features, weights.reshape(-1, 2)), np.dstack(expected), atol=2e-4)


@pytest.mark.parametrize("side", [1, 3, 7, 12, 29])
def test_the_local_minimum_is_scipys(side):
    (image,) = arrays((31, 40))
    np.testing.assert_array_equal(op.local_minimum(image, side), ndimage.minimum_filter(image, side | 1, mode="wrap"))


def test_convolutions_side_by_side_do_not_deadlock():
    """They do on a CPU with the releases of jaxlib that pyproject.toml excludes."""
    program = """
import jax, numpy as np
from concurrent.futures import ThreadPoolExecutor
from hqdeblur.core.operators import smooth

@jax.jit
def busy(image):
    return jax.lax.fori_loop(0, 20, lambda _, x: sum(smooth(jax.numpy.sin(k * x), k) for k in (1, 2, 3)), image)

with ThreadPoolExecutor(2) as threads:
    results = list(threads.map(lambda x: np.asarray(busy(x)), [np.ones((3, 256, 256), "f4")] * 6))
assert np.isfinite(results).all()
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=120)
