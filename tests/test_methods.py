"""Every method goes through one contract. The images are of few sizes, since each canvas costs a compilation."""

import jax
import numpy as np
import pytest
from pictures import decibels, photograph, scene, shake
from scipy import ndimage

import hqdeblur
from hqdeblur import deblur, kernels
from hqdeblur.core.canvas import make_canvas
from hqdeblur.methods import METHODS, default_params
from hqdeblur.solvers import learned

KERNEL = shake(9)
BLURRED, SHARP = photograph(scene(88), KERNEL, 0.005)
# One method for each solver: the others differ only in their parameters.
SOLVERS = list({method.solve: name for name, method in METHODS.items()}.values())


@pytest.fixture(params=METHODS)
def method(request):
    return request.param


def test_it_sharpens_untuned_and_reports(method):
    restored = deblur(BLURRED, KERNEL, method=method)
    assert decibels(restored.image, SHARP) > decibels(BLURRED, SHARP) + (0.5 if method == "cascade-impulse" else 2)
    assert (restored.image.dtype, restored.status.dtype, restored.status) == (np.float32, np.int32, 0)
    assert restored.inliers.shape == BLURRED.shape
    assert 0 <= restored.inliers.min() <= restored.inliers.max() <= 1
    assert restored.inliers.mean() > 0.8
    assert restored.noise == pytest.approx(0.005, rel=0.4)


@pytest.mark.parametrize("shape", [(4, 4), (4, 5)])
def test_an_even_kernel_leaves_a_dot_where_it_is(method, shape):
    image, kernel = np.full((70, 70), 0.2), np.zeros(shape)
    image[32, 42], kernel[2, 2] = 12, 1
    image = ndimage.gaussian_filter(image, 2)  # a single bright pixel would rightly be taken for a hot one
    dot = np.maximum(deblur(image, kernel, method=method).image - 0.3, 0)
    assert ndimage.center_of_mass(dot) == pytest.approx((32, 42), abs=0.1)


def test_an_echo_is_removed_from_the_side_it_is_on(method):
    sharp, kernel = np.full((74, 74), 0.2, "f4"), np.zeros((5, 5))
    sharp[32:37, 32:37], kernel[2, 2], kernel[2, 4] = 0.8, 0.7, 0.3
    blurred, sharp = photograph(sharp, kernel)
    assert abs(blurred - sharp)[32].max() > 0.17
    assert abs(deblur(blurred, kernel, method=method).image - sharp)[32].max() < 0.08


def test_the_kernels_scale_and_the_images_dtype_do_not_matter(method):
    expected = deblur(BLURRED, KERNEL, method=method).image
    assert expected.mean() == pytest.approx(SHARP.mean(), rel=0.01)
    levels = np.round(BLURRED * 255)
    for image, kernel in [(BLURRED, 255 * KERNEL), (levels.astype("u1"), KERNEL), (257 * levels.astype("u2"), KERNEL)]:
        assert decibels(deblur(image, kernel, method=method).image, expected) > 55


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("shape", [(65, 65), (64, 65, 1), (21, 23, 3), (1, 1)])
def test_the_shape_is_kept(method, shape):
    restored = deblur(np.full(shape, 0.6), np.ones((min(shape[0], 3),) * 2), method=method)
    assert (restored.image.shape, restored.inliers.shape) == (shape, shape[:2])
    np.testing.assert_allclose(restored.image, 0.6, atol=0.01)


@pytest.mark.parametrize("value", [0.0, 0.5, 1.0])
def test_flat_stays_flat(method, value):
    np.testing.assert_allclose(deblur(np.full((70, 70), value), KERNEL, method=method).image, value, atol=0.005)


@pytest.mark.parametrize("method", SOLVERS)
def test_gradients_are_lean_and_finite_on_flat_images_and_right_on_others(method):
    def brightness(image, kernel):
        return (deblur(image, kernel, method=method, noise=0.02, clip=False).image[4:16, 4:16] ** 2).sum()

    both, kernel = jax.jit(jax.value_and_grad(brightness, (0, 1))), kernels.gaussian(0.7)
    both = both.lower(np.zeros((20, 20), "f4"), kernel).compile()
    planes = both.memory_analysis().temp_size_in_bytes / (4 * 32**2)
    assert planes < (2500 if method in ("learned", "fast", "epll") else 300)  # on this canvas, weights outweigh planes
    for flat in (0.0, 0.5, 1.0, np.repeat([0.0, 0.7], 10)):
        value, slopes = both(np.float32(flat * np.ones((20, 20))), kernel)
        assert all(np.isfinite(part).all() for part in (value, *slopes))
    image, change = 0.2 + 0.6 * BLURRED[30:50, 30:50], np.float32(np.outer(np.hanning(20), np.hanning(20)))
    difference = (both(image + 0.01 * change, kernel)[0] - both(image - 0.01 * change, kernel)[0]) / 0.02
    assert np.vdot(both(image, kernel)[1][0], change) == pytest.approx(float(difference), rel=0.03)


def test_nans_and_masked_pixels_are_filled_in(method):
    broken, marked = BLURRED.copy(), BLURRED.copy()
    broken[20, 20], broken[40:43, 30:33], broken[0, 0] = np.nan, np.inf, -np.inf
    holes = ~np.isfinite(broken)
    marked[holes] = 0.9
    restored = deblur(broken, KERNEL, method=method)
    assert decibels(restored.image, SHARP) > decibels(deblur(BLURRED, KERNEL, method=method).image, SHARP) - 0.5
    assert not restored.inliers[holes].any()
    np.testing.assert_allclose(deblur(marked, KERNEL, method=method, mask=holes).image, restored.image, atol=1e-5)


def test_dark_16_bit_data_keeps_its_scale_and_its_quality(method):
    patches = np.repeat([200, 1000], 35).astype("u2") * np.ones((70, 1), "u2")
    restored = 65535 * deblur(patches, kernels.line(5, 90), method=method).image
    assert (restored[:, 5:25].mean(), restored[:, 45:65].mean()) == pytest.approx((200, 1000), rel=0.01)
    twelve_bits = deblur(np.round(BLURRED * 4095).astype("u2"), KERNEL, method=method).image * 65535 / 4095
    assert decibels(twelve_bits, SHARP) > decibels(deblur(BLURRED, KERNEL, method=method).image, SHARP) - 0.5


def test_borders_do_not_ring(method):
    kernel = shake(16, seed=3)
    blurred, sharp = photograph(0.3 * scene(90) + np.linspace(0, 0.7, 90, dtype="f4"), kernel, 0.002)
    outer = np.pad(np.zeros(np.subtract(sharp.shape, 42), bool), 21, constant_values=True)
    assert decibels(deblur(blurred, kernel, method=method).image[outer], sharp[outer]) > decibels(
        blurred[outer], sharp[outer]
    )


def test_lights_above_white_are_kept_on_request(method):
    sharp = np.full((80, 80), 0.2, "f4")
    sharp[35:47, 35:47] = 3
    blurred = np.asarray(hqdeblur.blur(sharp, kernels.line(5)))
    assert deblur(blurred, kernels.line(5), method=method).image.max() == 1
    assert deblur(blurred, kernels.line(5), method=method, clip=False).image[38:44, 38:44].mean() == pytest.approx(
        3, rel=0.1
    )


def test_lamps_leave_no_dark_rings():
    sharp, kernel = np.full((90, 90), 0.1, "f4"), shake(15)
    sharp[30:33, 30:33] = sharp[55:58, 60:63] = 50
    blurred, sharp = photograph(sharp, kernel)
    surroundings = ndimage.maximum_filter(sharp, 5) < 1
    np.testing.assert_allclose(deblur(blurred, kernel).image[surroundings & (blurred < 0.11)], 0.1, atol=0.03)


@pytest.mark.parametrize("method", ["learned", "fast", "em", "tv-l1", "lorentzian", "cascade-mixed"])
def test_shadows_get_quieter_and_hot_pixels_leave_no_ghosts(method):
    rng = np.random.default_rng(0)
    shadows, hot = rng.poisson(0.02 * 255, (70, 70)) / 255, rng.random((70, 70)) < 0.005
    restored = deblur(np.where(hot, 1, shadows), KERNEL, method=method)
    assert restored.image.std() < (1 if method in ("learned", "fast") else 2) * shadows.std()  # hot pixels aside
    assert restored.image.max() < 0.15
    assert restored.inliers[hot].max() < 0.1


@pytest.mark.parametrize("method", ["learned", "em", "tv-l1", "lorentzian", "cascade-impulse"])
def test_robust_methods_hardly_notice_impulses(method):
    clean, salted = (photograph(scene(88), KERNEL, impulses=share)[0] for share in (0, 0.03))
    first, second = (decibels(deblur(image, KERNEL, method=method).image, SHARP) for image in (clean, salted))
    assert second > first - 1.5


def test_parameters_survive_a_file(method, tmp_path):
    hqdeblur.save_params(tmp_path / "p", hqdeblur.default_params(method))
    restored = deblur(BLURRED, KERNEL, method=method, params=hqdeblur.load_params(tmp_path / "p"))
    assert decibels(restored.image, deblur(BLURRED, KERNEL, method=method).image) > 60


@pytest.mark.parametrize("colour", [False, True])
def test_a_stage_uses_its_own_layers_and_shared_ones_alike(colour):
    shared = learned.init_params(jax.random.key(0), 2, (8, 8, 8), 8)
    untied = learned.untied(shared)
    changed = untied._replace(network=untied.network | {"enter": untied.network["enter"].at[1].multiply(-1)})
    canvas = make_canvas(photograph(scene(28, colour=colour), shake(5))[0], shake(5), np.float32(0.01))
    stages = jax.jit(lambda params: learned.run_stages(params, canvas, 2)[1])
    np.testing.assert_allclose(stages(untied), stages(shared), atol=1e-4)
    first, second = abs(stages(changed) - stages(untied)).max((1, 2, 3))
    assert first < 1e-6 < 1e-4 < second


def test_bfloat16_features_cost_little(monkeypatch):
    """This is what a GPU or TPU runs."""

    def score(dtype):
        def traced_anew(params, canvas):
            return learned.run_stages(params, canvas, len(params.stages))[0]

        monkeypatch.setattr(learned, "feature_dtype", lambda: dtype)
        return decibels(deblur(BLURRED, KERNEL, method=traced_anew, params=default_params()).image, SHARP)

    assert 0 < abs(score(np.float32) - score(jax.numpy.bfloat16)) < 0.05


def test_longer_strides_fill_a_border_in_sooner():
    canvas = make_canvas(BLURRED, KERNEL, np.float32(0.01))
    problem = canvas.otf, canvas.mask * canvas.blurred, canvas.mask, 0.1, 10.0
    plain, relaxed, settled = (learned.corrections(*problem, each)[0] for each in [(1, 1), (1.5, 3), (1,) * 100])
    assert np.linalg.norm(relaxed - settled) < np.linalg.norm(plain - settled)


@pytest.mark.parametrize(("stages", "run"), [(2, 2), (3, 3), (8, 4), (11, 6)])
def test_fast_runs_all_of_a_short_model_and_half_of_a_long_one(stages, run):
    assert learned.fast_count(default_params()._replace(stages=np.zeros((stages, 64)))) == run
