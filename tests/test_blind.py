import functools

import jax
import numpy as np
import pytest
from pictures import decibels, photograph, scene, shake
from scipy import ndimage

import hqdeblur
from hqdeblur import Status, deblur, estimate_kernel, kernels
from hqdeblur.blind import contest, descent, edges, entrants, estimate, levels, streaks
from hqdeblur.blind.descent import Candidate, Source, advance
from hqdeblur.blind.forms import likeness, without_lens
from hqdeblur.metrics import aligned_psnr
from hqdeblur.weights import shipped

KERNEL = shake(12, seed=4)
BLURRED, SHARP = photograph(scene(170), KERNEL, 0.005)


def off_centre(kernel):
    return np.abs(np.subtract(ndimage.center_of_mass(np.asarray(kernel)), kernels.centre(kernel.shape))).max()


def night(kernel):
    rng, sharp = np.random.default_rng(0), 0.1 * scene(180)
    sharp[*rng.integers(20, 160, (2, 14))] = rng.uniform(5, 40, 14)
    return photograph(ndimage.gaussian_filter(sharp, 0.6), kernel, 0.003)


@pytest.mark.parametrize("impulses", [0, 0.02])
def test_a_shaken_photograph_comes_back_sharp(impulses):
    restored = deblur(photograph(scene(170), KERNEL, 0.005, impulses)[0])
    assert restored.status == 0
    assert aligned_psnr(restored.image, SHARP) > aligned_psnr(BLURRED, SHARP) + 5


def test_the_kernel_is_repeatable_centred_and_the_right_way_round():
    found = estimate_kernel(BLURRED)
    np.testing.assert_array_equal(found, estimate_kernel(BLURRED))
    assert (found.sum(), found.min() >= 0, off_centre(found) <= 0.5) == (pytest.approx(1, abs=1e-4), True, True)
    assert likeness(found, KERNEL) > max(0.93, likeness(found[::-1, ::-1], KERNEL) + 0.05)


@pytest.mark.parametrize("size", [15, 31, 63])
def test_a_loose_size_changes_little(size):
    found = estimate_kernel(BLURRED, size)
    assert len(found) >= size
    assert likeness(found, KERNEL) > 0.9


def test_too_small_a_size_is_reported():
    assert deblur(BLURRED, kernel_size=9).status & Status.KERNEL_AT_EDGE
    assert not deblur(BLURRED, kernel_size=15).status


def test_dark_16_bit_data_gives_the_same_kernel():
    assert likeness(estimate_kernel(np.round(BLURRED * 4095).astype("u2")), estimate_kernel(BLURRED)) > 0.99


def test_a_region_or_a_mask_picks_which_blur_is_found():
    both = np.hstack([BLURRED, BLURRED.T])
    right = np.arange(both.shape[1]) >= len(BLURRED) + np.zeros((len(both), 1))
    assert likeness(estimate_kernel(both, region=(len(BLURRED), 0, *BLURRED.shape)), KERNEL.T) > 0.9
    assert likeness(estimate_kernel(both, mask=right), KERNEL) > 0.9


@pytest.mark.parametrize(
    "image",
    [
        *(np.full((150, 150), value) for value in (0.0, 0.5, 1.0)),
        np.repeat([0.0, 0.7], 75) * np.ones((150, 1)),
        scene(150, colour=True),
    ],
    ids=["black", "grey", "white", "half black", "sharp"],
)
def test_what_is_not_blurred_comes_back_as_it_was(image):
    restored = deblur(image)
    assert restored.status == Status.NO_BLUR
    assert decibels(restored.image, image) > 100
    assert restored.kernel.tolist() == [[1]]


@pytest.mark.parametrize("shape", [(150, 150), (9, 300), (1, 2)])
def test_noise_and_slivers_are_left_alone_with_a_status(shape):
    image = np.random.default_rng(0).random(shape, "f4")
    restored = deblur(image)
    assert restored.status & (Status.NO_BLUR | Status.UNTRUSTED_KERNEL)
    np.testing.assert_array_equal(restored.image, image)


def test_an_image_with_nothing_observed_has_no_kernel():
    with pytest.raises(ValueError, match="every pixel"):
        estimate_kernel(BLURRED, mask=np.ones(BLURRED.shape, bool))


def test_the_finisher_keeps_a_soft_lens_from_being_oversharpened(monkeypatch):
    blurred, sharp = photograph(ndimage.gaussian_filter(scene(170), 0.7), KERNEL, 0.003)
    finished = deblur(blurred).image
    monkeypatch.setattr(descent, "shipped", lambda name: shipped(name.replace("finisher", "estimator")))
    assert aligned_psnr(finished, sharp) > aligned_psnr(deblur(blurred).image, sharp) + 0.5


def test_light_streaks_give_their_kernel_and_are_drawn_back_into_points():
    kernel = shake(20, seed=5)
    blurred, _ = night(kernel)
    assert likeness(streaks.kernel_from_streaks(levels.finest_level(blurred), 31)[0], kernel) > 0.85
    restored = deblur(blurred)
    assert likeness(restored.kernel, kernel) > 0.9
    assert np.sum(restored.image > 0.3) < 0.5 * np.sum(blurred > 0.3)


def test_only_the_best_part_of_a_large_photograph_is_used():
    large = np.full((2000, 5000), 128, np.uint8)
    large[1700:1900, 4000:4200] = 255 * scene(200)
    level = estimate.look_at(large, None, 1.0)(1)
    assert level.grey.shape == (estimate.REGION,) * 2
    assert np.sum(abs(level.grey - 128 / 255) > 0.01) > 0.8 * 200**2


def test_fit_kernel_runs_under_jit_and_vmap():
    small = shake(5, seed=1)
    blurred, _ = photograph(scene(120), small, 0.003)
    found, turned, flat = jax.jit(jax.vmap(lambda patch: hqdeblur.fit_kernel(patch, 9)))(
        np.stack([blurred, blurred.T, 0 * blurred])
    )
    assert (found.shape, off_centre(found) <= 0.5, bool(np.isfinite(flat).all())) == ((9, 9), True, True)
    assert min(likeness(np.asarray(found), small), likeness(np.asarray(turned), small.T)) > 0.95


def test_the_gradient_of_fit_kernel_leads_uphill_and_needs_little_memory():
    blurred, _ = photograph(scene(32), kernels.line(3), 0.003)
    both = jax.jit(jax.value_and_grad(lambda patch: (hqdeblur.fit_kernel(patch, 5) ** 2).sum()))
    both = both.lower(blurred).compile()
    slope = both(blurred)[1]
    step = 0.01 * slope / np.linalg.norm(slope)
    assert 0.3 < (both(blurred + step)[0] - both(blurred - step)[0]) / (2 * np.vdot(slope, step)) < 2
    assert both.memory_analysis().temp_size_in_bytes < 1000 * 4 * 64**2  # planes of the canvas
    assert np.isfinite(both(0 * blurred + 0.5)[1]).all()


def test_the_edges_alone_find_a_shake():
    finest, scales = levels.finest_level(BLURRED), levels.scales(20)
    fit = functools.partial(edges.fit_level, edges.BOLD)
    candidate = Candidate(Source.EDGES, fit, levels.PLAIN, levels.first_kernel(), scales[0])
    for scale in scales:
        candidate = advance(levels.shrink(finest, scale), candidate, 20)
    assert likeness(candidate.kernel, KERNEL) > 0.85


def test_the_judge_trusts_the_true_kernel_and_ranks_it_above_a_turned_or_a_stray_one():
    blurs = [KERNEL, KERNEL.T, shake(20, seed=5)]
    candidates = [Candidate(Source.VARIATIONAL, None, levels.PLAIN, kernel, 1.0, kernel) for kernel in blurs]
    true, *wrong = estimate.rate(levels.finest_level(BLURRED), candidates, {})
    assert true > max(estimate.LEAST_MERIT, *wrong) + 1


@pytest.mark.parametrize(("merit", "hinted"), [(0.5, True), (-0.5, False)])
def test_a_doubtful_kernel_is_never_used_but_is_kept_as_a_hint_if_it_beats_a_delta(merit, hinted, monkeypatch):
    def candidate(kernel, scale):
        return Candidate(Source.VARIATIONAL, None, levels.PLAIN, kernel, scale)

    early = [candidate(levels.zoom(KERNEL, 0.5, 11), 0.5)], np.array([merit])
    last = [candidate(kernels.delta(), 1.0)], np.array([estimate.LEAST_MERIT])
    monkeypatch.setattr(contest, "compete", lambda *_: [early, last])
    kernel, status, hint, _ = estimate.estimate(estimate.look_at(BLURRED, None, 1.0), None, "learned", lambda *_: None)
    assert (kernel.tolist(), status) == ([[1]], Status.NO_BLUR)
    assert likeness(hint, KERNEL) > 0.85 if hinted else hint is None


@pytest.mark.parametrize(
    ("merit", "best", "rescued"), [(1, 5, False), (2.5, 5, True), (2.5, 2.9, False), (4, 5, False)]
)
def test_a_winner_in_doubt_gives_way_to_a_clearly_better_rival_and_no_work_is_repeated(
    merit, best, rescued, monkeypatch
):
    worked, heats = [], []

    def astray(problem, kernel):
        worked.append(float(problem.level.scale))
        return levels.zoom(KERNEL.T, float(problem.level.scale), len(kernel))

    def rate(level, candidates):
        return np.array([merit if each.fit is astray else best * likeness(each.kernel, KERNEL) for each in candidates])

    scales = levels.scales(20)
    only = Candidate(Source.VARIATIONAL, astray, levels.PLAIN, levels.first_kernel(), scales[0])
    monkeypatch.setattr(entrants, "first_heat", lambda *_: [(scales[0], only)])
    candidates, merits = contest.compete(estimate.look_at(BLURRED, None, 1.0), 20, rate, heats.append)[-1]
    assert (likeness(candidates[merits.argmax()].kernel, KERNEL) > 0.9) == rescued
    assert worked == scales
    assert heats.count(contest.SECOND_HEAT) == (len(scales) if merit == 2.5 else 0)


def test_a_trial_is_held_once_and_only_where_it_would_end_alike():
    def rated(blurs, held):
        candidates = [Candidate(Source.VARIATIONAL, None, levels.PLAIN, kernel, 1.0, kernel) for kernel in blurs]
        return estimate.rate(levels.finest_level(BLURRED), candidates, held).tolist()

    held = {}
    for blurs, total in [([KERNEL], 2), ([KERNEL, KERNEL.T], 3), ([KERNEL, shake(20, seed=5)], 6)]:
        assert rated(blurs, held) == rated(blurs, {})
        assert len(held) == total


def test_only_a_thick_kernel_is_thinned():
    thin = np.pad(kernels.line(15, 30), 5)
    thick = ndimage.gaussian_filter(thin, 1.0)
    np.testing.assert_allclose(without_lens(thin), thin, atol=1e-6)
    assert np.sum((without_lens(thick) - thin) ** 2) < 0.7 * np.sum((thick - thin) ** 2)
