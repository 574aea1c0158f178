import jax
import numpy as np
import pytest
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.core.canvas import fill_holes
from hqdeblur.core.noise import noise_level, ranked
from hqdeblur.metrics import aligned_psnr


@pytest.mark.parametrize("seed", range(8))
def test_stacking_and_recentring_keep_the_blur(seed):
    rng = np.random.default_rng(seed)
    some = [rng.random(rng.integers(1, 8, 2)) for _ in range(3)]
    image = rng.random((20, 20))
    for kernel, stacked in zip(some, kernels.stack_kernels(some)):
        np.testing.assert_allclose(*(ndimage.convolve(image, k, mode="wrap") for k in (kernel, stacked)), rtol=1e-5)
        centred = kernels.recentre(kernel**8)
        assert centred.sum() == pytest.approx(np.sum(kernel**8))
        assert np.abs(np.subtract(ndimage.center_of_mass(centred), kernels.centre(centred.shape))).max() <= 0.5


def test_generators_have_the_size_and_direction_asked_for():
    np.testing.assert_allclose(kernels.line(5)[2], [0.2] * 5, atol=1e-6)
    assert kernels.extent(kernels.line(15, 90)) == (15, 1)
    rising = kernels.line(9, 45)
    assert rising[1, -2] > 0 == rising[1, 1]
    assert 1 / kernels.disc(6).max() == pytest.approx(np.pi * 36, rel=0.02)
    profile = kernels.gaussian(2).sum(0)
    assert profile @ (np.arange(len(profile)) - len(profile) // 2) ** 2 == pytest.approx(4, rel=0.01)
    assert 18 <= max(kernels.extent(kernels.shake(np.random.default_rng(0), 20))) <= 24


@pytest.mark.parametrize("make", [kernels.line, kernels.disc, kernels.gaussian])
@pytest.mark.parametrize("size", [0, -1, float("nan"), 1e9])
def test_generators_refuse_impossible_sizes(make, size):
    with pytest.raises(ValueError, match="must be positive"):
        make(size)


@pytest.mark.parametrize("impulses", [0, 0.05])
def test_noise_is_measured_through_shading_and_impulses(impulses):
    rng = np.random.default_rng(0)
    image = np.linspace(0.2, 0.8, 200) + 0.02 * rng.standard_normal((200, 200))
    image = np.where(rng.random(image.shape) < impulses, rng.integers(0, 2, image.shape), image)
    assert noise_level(image) == pytest.approx(0.02, rel=0.06)


def test_holes_are_filled_from_their_own_surroundings():
    planes, seen = np.repeat([0.2, 0.8], 16) * np.ones((1, 9, 32)), np.ones((9, 32))
    seen[3:6, 3:8] = seen[:, 27] = 0
    np.testing.assert_allclose(fill_holes(planes * seen, seen), planes)


def test_aligned_psnr_forgives_only_a_shift():
    sharp = np.random.default_rng(0).random((60, 60))
    assert aligned_psnr(np.roll(sharp, (3, -7), (0, 1)), sharp) > 100
    assert aligned_psnr(np.roll(0.8 * sharp + 0.1, 2, 0), sharp) == pytest.approx(24.8, abs=0.3)


@pytest.mark.parametrize("rank", [0, 1, 7, 30, 58, 59])
def test_a_rank_is_found_as_a_sort_would_find_it_also_under_a_trace(rank):
    sizes = np.exp(20 * np.random.default_rng(rank).normal(size=60)).astype("f4")
    sizes[:3], sizes[5:9], sizes[-1] = 0, sizes[10], np.inf
    assert ranked(sizes, rank) == jax.jit(ranked)(sizes, rank) == np.sort(sizes)[rank]
    assert jax.grad(ranked)(sizes, rank).sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("rank", "slope"), [(0, [0, 1, 0, 0, 0, 0]), (3, [1 / 3, 0, 0, 1 / 3, 0, 1 / 3]), (5, [0, 0, 0, 0, 1, 0])]
)
def test_the_slope_of_a_rank_is_shared_by_the_sizes_near_it(rank, slope):
    np.testing.assert_allclose(jax.grad(ranked)(np.float32([1.25, 0, 0.65, 1, 2, 0.75]), rank), slope, rtol=1e-6)


def test_the_noise_level_has_the_slope_of_a_useful_step_and_no_spike():
    rng = np.random.default_rng(0)
    noise, other = 0.02 * rng.normal(size=(2, 300, 300)).astype("f4")
    slope, change = jax.jit(jax.grad(noise_level))(0.5 + noise), noise + 3 * other
    difference = (noise_level(0.5 + noise + 0.03 * change) - noise_level(0.5 + noise - 0.03 * change)) / 0.06
    assert np.vdot(slope, change) == pytest.approx(difference, rel=0.15)
    assert np.max(slope**2) < 0.001 * np.sum(slope**2)
