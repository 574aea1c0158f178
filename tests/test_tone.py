"""What a camera does after the blur: its tone curve, and JPEG's ripples in blown-out areas."""

import jax
import numpy as np
import pytest
from pictures import photograph, scene, shake
from scipy import ndimage

from hqdeblur import Status, deblur, estimate_kernel, kernels
from hqdeblur.blind import levels
from hqdeblur.blind.gamma import estimate_gamma
from hqdeblur.core.canvas import Solution
from hqdeblur.core.outliers import blown_out
from hqdeblur.metrics import aligned_psnr
from hqdeblur.training.degrade import quantise, through_jpeg, valid_blur

KERNEL = shake(12, seed=4)
ROUNDING = 0 if jax.default_backend() == "cpu" else 0.01  # an accelerator's features are bfloat16


def encoded(sharp, kernel, gamma):
    """The scene blurred in linear light and then encoded, and its truth."""
    light, truth = valid_blur(sharp**gamma, kernel)
    return photograph(light.clip(0) ** (1 / gamma), kernels.delta(), 0.003)[0], truth ** (1 / gamma)


def found(image, kernel):
    return estimate_gamma(levels.pyramid(levels.finest_level(image)), kernel)


@pytest.mark.parametrize(("side", "span"), [(170, 12), (170, 20), (360, 60)])
def test_a_tone_curve_is_found_only_where_there_is_one(side, span):
    kernel = shake(span, seed=span)
    assert found(encoded(scene(side), kernel, 1.0)[0], kernel) == 1
    assert 1.15 < found(encoded(scene(side), kernel, 2.2)[0], kernel) <= 1.6


@pytest.mark.parametrize("span", [12, 20])
def test_a_jpeg_needs_less_evidence_of_a_curve_but_can_still_have_none(span):
    kernel = shake(span, seed=span)
    straight, faint = (quantise(encoded(scene(170), kernel, gamma)[0]) for gamma in (1.0, 1.2))
    assert found(faint, kernel) == found(through_jpeg(straight, 85), kernel) == 1
    assert found(through_jpeg(faint, 85), kernel) == pytest.approx(1.2, abs=0.06)


def test_blind_mode_gains_by_undoing_the_curve():
    blurred, sharp = encoded(scene(170), KERNEL, 2.2)
    restored, plain = deblur(blurred), deblur(blurred, gamma=1)
    assert restored.status == Status(0)
    np.testing.assert_allclose(plain.image, deblur(blurred, plain.kernel).image, rtol=0, atol=ROUNDING)
    assert aligned_psnr(restored.image, sharp) > aligned_psnr(plain.image, sharp) + 0.3


@pytest.mark.parametrize("gamma", [None, 2.2])
def test_the_kernel_is_better_for_undoing_the_curve(gamma):
    blurred, sharp = encoded(scene(170), KERNEL, 2.2)
    bent, unbent = estimate_kernel(blurred), deblur(blurred, gamma=gamma).kernel
    before, after = (aligned_psnr(deblur(blurred, kernel, gamma=1.5).image, sharp) for kernel in (bent, unbent))
    assert after > before + 0.4


def test_without_a_curve_the_kernel_is_that_of_estimate_kernel():
    blurred = encoded(scene(170), KERNEL, 1.0)[0]
    np.testing.assert_array_equal(deblur(blurred).kernel, estimate_kernel(blurred))


def test_the_solver_sees_the_power_and_the_user_does_not():
    image, seen = np.linspace(-0.1, 1.5, 400, dtype="f4").reshape(20, 20), []

    def keep(params, canvas):
        jax.debug.callback(seen.append, canvas.blurred.max())
        return Solution(canvas.blurred, canvas.mask)

    def restore(image):
        return deblur(image, KERNEL[:3, :3] + 1, method=keep, gamma=2, clip=False).image

    for run in (restore, jax.jit(restore)):
        np.testing.assert_allclose(run(image), np.maximum(image, 0), atol=1e-5)
    np.testing.assert_allclose(seen, [2.25, 2.25], rtol=1e-5)
    assert np.isfinite(jax.grad(lambda image: restore(image).sum())(image * (image > 0.5))).all()


@pytest.mark.parametrize("gamma", [0, 0.45, 22, float("nan"), "2", [2]])
def test_a_gamma_out_of_range_is_refused(gamma):
    with pytest.raises(ValueError, match="gamma must be a plain number from 1 to 3"):
        deblur(scene(40), KERNEL, gamma=gamma)


@pytest.mark.parametrize("quality", [70, 90])
def test_nearly_white_pixels_are_blown_out_only_in_a_jpeg_and_among_white_ones(quality):
    clean = quantise(photograph(1.3 * scene(170), KERNEL, 0.005)[0])
    for pixels, compressed in [(clean, False), (through_jpeg(clean, quality)[3:, 5:], True)]:
        marked, white = np.asarray(blown_out(pixels[None] / np.float32(255)))[0], pixels > 252
        assert marked[white].all()
        assert marked[~white].any() == compressed
        assert not marked[(pixels < 246) | ~ndimage.maximum_filter(white, 9)].any()


def test_a_lamp_in_a_jpeg_has_no_dark_spot():
    distance = np.hypot(*(np.indices((170, 170)) - 85))[..., None]
    light = 0.05 * scene(170, colour=True) + np.array([12, 6, 2.5]) * np.exp(-distance / 12)
    blurred, sharp = encoded(light ** (1 / 2.2), shake(20, seed=5), 2.2)
    restored = deblur(through_jpeg(quantise(blurred), 75), shake(20, seed=5)).image
    assert restored[sharp > 1.1].min() > 0.95
