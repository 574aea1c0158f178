import jax
import numpy as np
import pytest
from pictures import decibels, dense, photograph, scene, shake
from scipy import ndimage

import hqdeblur
from hqdeblur.core import shrinkage
from hqdeblur.core.canvas import Canvas, make_canvas
from hqdeblur.core.filters import unit_filters
from hqdeblur.core.operators import transfer_function
from hqdeblur.solvers import cascade, epll

INPUTS = np.linspace(-0.9, 0.9, 777, dtype="f4")


def one_stage(filters):
    rng = np.random.default_rng(0)
    params = jax.tree.map(lambda leaf: leaf[0], cascade.lorentzian_start((0.1, 0.1), (0.05, 0.05), 1, filters))
    return params._replace(log_beta=np.float32(-1), filters=rng.standard_normal((filters, 8), "f4"))


@pytest.mark.parametrize("filters", [0, 8])
def test_the_fft_solve_is_the_dense_minimiser_of_equation_9(filters):
    rng, shape, params = np.random.default_rng(0), (6, 7), one_stage(filters)
    (blurred, latent, z), kernel = rng.random((3, 1, *shape), "f4"), rng.random((3, 2), "f4") / 3
    v = rng.random((filters, 1, *shape), "f4")
    blur, *bank = (
        dense(lambda x, k=k: ndimage.convolve(x, k, mode="wrap"), shape)
        for k in [kernel, *np.array(unit_filters(params.filters))]
    )
    slopes = dense(lambda x: [np.roll(x, -1, axis) - x for axis in (0, 1)], shape)
    b, present = blurred.ravel(), slopes @ latent.ravel()
    u = np.sign(present) * np.maximum(abs(present) - cascade.THRESHOLD, 0)
    beta, weight = np.exp(params.log_beta / 2), np.exp(params.log_lambda / 2)
    matrix = np.vstack([blur, *(beta * f @ blur for f in bank), weight * slopes])
    target = np.concatenate([b - z.ravel(), *(beta * (f @ b - vi.ravel()) for f, vi in zip(bank, v)), weight * u])

    residual = blurred - (blur @ latent.ravel()).reshape(shape)
    result = cascade.solve_latent(
        params, transfer_function(kernel, shape), latent, residual, z, v, cascade.tv_step(params, latent)
    )
    np.testing.assert_allclose(result.ravel(), np.linalg.lstsq(matrix, target)[0], atol=1e-4)


def test_the_table_is_the_exact_sum():
    weights = hqdeblur.default_params("cascade-impulse").residual_rbf[10]
    exact = np.exp(-0.01 / 2 * (255 * INPUTS[:, None].astype("f8") - np.arange(-260, 261, 10)) ** 2) @ weights / 255
    np.testing.assert_allclose(shrinkage.rbf_shrinkage(INPUTS, weights), exact, atol=1e-5)
    wide = 3 * INPUTS
    table = shrinkage.table_shrinkage(wide, shrinkage.shrinkage_table(weights))
    np.testing.assert_allclose(table, shrinkage.rbf_shrinkage(wide, weights), atol=0.05 / 255)


@pytest.mark.parametrize(
    "penalty", [lambda z: 0.2 * abs(z), lambda z: 0.02 * np.log1p((z / 0.15) ** 2)], ids=["l1", "lorentzian"]
)
def test_rbfs_fit_the_shrinkages_of_figure_1(penalty):
    def minimiser(values):
        candidates = np.linspace(-1.1, 1.1, 4401)
        return candidates[((values[:, None] - candidates) ** 2 / 2 + penalty(candidates)).argmin(1)]

    weights = shrinkage.fit_rbf(minimiser(shrinkage.TABLE_INPUTS))
    np.testing.assert_allclose(shrinkage.rbf_shrinkage(INPUTS, weights), minimiser(INPUTS), atol=0.01)


def test_gradients_of_every_parameter_match_finite_differences():
    kernel, params = shake(5), one_stage(8)
    blurred, _ = photograph(scene(26), kernel, 0.02, 0.03)
    canvas = make_canvas(blurred, kernel, np.float32(0.02))
    probe = np.random.default_rng(1).standard_normal(canvas.blurred.shape, "f4")
    both = jax.jit(
        jax.value_and_grad(lambda p: ((cascade.stage(p, canvas, canvas.blurred) - canvas.blurred) * probe).sum())
    )
    for name, slope in both(params)[1]._asdict().items():
        if name == "clipping":  # a switch
            continue
        step = (0.5 if "rbf" in name else 0.02) * slope / np.linalg.norm(slope)
        up, down = (both(params._replace(**{name: getattr(params, name) + s}))[0] for s in (step, -step))
        assert (up - down) / 2 == pytest.approx(np.vdot(slope, step), rel=0.03), name


def test_colour_is_each_channel_alone():
    kernel = shake(5)
    blurred, _ = photograph(scene(26, colour=True) * 0.4 + 0.5, kernel, 0.01)
    colour, green = (
        hqdeblur.deblur(image, kernel, method="cascade-gaussian").image for image in (blurred, blurred[..., 1])
    )
    np.testing.assert_allclose(colour[..., 1], green, atol=1e-4)


def test_with_the_epll_prior_the_data_term_still_removes_impulses():
    kernel, prior = shake(7), epll.prior_step(hqdeblur.default_params("epll"))
    blurred, sharp = photograph(scene(56), kernel, 0.01, 0.05)
    params = hqdeblur.default_params("cascade-mixed")
    both = hqdeblur.deblur(blurred, kernel, method=lambda p, canvas: cascade.solve(p, canvas, prior), params=params)
    assert decibels(both.image, sharp) > decibels(hqdeblur.deblur(blurred, kernel, method="epll").image, sharp) + 2


def test_a_stage_is_the_papers_four_equations_in_turn():
    params = jax.tree.map(lambda leaf: leaf[5], hqdeblur.default_params("cascade-impulse"))._replace(log_beta=0.0)
    blurred, latent = np.random.default_rng(0).random((2, 1, 12, 10), "f4")
    canvas = Canvas(blurred, np.ones((12, 10), "f4"), transfer_function(np.eye(3, dtype="f4") / 3, (12, 10)), 0.01)
    residual = blurred - ndimage.convolve(latent, np.eye(3)[None] / 3, mode="wrap")
    z, v = cascade.shrink_residual(params, residual), cascade.shrink_responses(params, residual)
    expected = cascade.solve_latent(params, canvas.otf, latent, residual, z, v, cascade.tv_step(params, latent))
    np.testing.assert_allclose(jax.jit(cascade.stage)(params, canvas, latent), expected, atol=1e-3)
