import os
import subprocess
import sys

import jax
import numpy as np
import pytest
from pictures import decibels, photograph, scene, shake

from hqdeblur import deblur, tiling
from hqdeblur.core.canvas import Solution
from hqdeblur.methods import METHODS

KERNEL = shake(9)
SOLVERS = list({method.solve: name for name, method in METHODS.items()}.values())


@pytest.mark.parametrize("seed", range(40))
def test_weights_sum_to_one_and_keep_clear_of_cuts(seed):
    rng = np.random.default_rng(seed)
    side = int(rng.choice([1, 8, 31, 150, 511]))
    length = int(rng.integers(side, 9000))
    start, stop = sorted(rng.choice(length + 1, 2, replace=False)) if seed % 2 else (0, length)
    canvas = tiling.plan((length, 900), np.s_[start:stop, 0:900], (side, side)).shape[0]
    spans = tiling.split(length, slice(start, stop), side, canvas)
    total, clear = np.zeros(length), side if side > 41 else side // 2
    for span in spans:
        assert len(span.weight) + side <= canvas
        total[span.read] += span.weight
        used = np.flatnonzero(np.pad(span.weight, (span.read.start, length))[start:stop]) + start
        assert span.read.start == 0 or (used >= span.read.start + clear).all()
        assert span.read.stop == length or (used < span.read.stop - clear).all()
    np.testing.assert_allclose(total[start:stop], 1, atol=1e-6)


@pytest.mark.parametrize("method", SOLVERS)
def test_tiles_match_the_whole_with_no_seam_between_a_dark_sky_and_a_lit_street(method, monkeypatch):
    sharp = scene(56, 330, left=20)
    sharp[:, :170] = 0.03
    blurred, sharp = photograph(sharp, KERNEL, 0.01)
    whole, steps = deblur(blurred, KERNEL, method=method), []
    monkeypatch.setattr(tiling, "TILE", 144)
    monkeypatch.setattr(tiling, "ROOMY", 1)
    tiled = deblur(blurred, KERNEL, method=method, progress=lambda *step: steps.append(step))
    assert steps[-1][1] == steps[-1][2] > 1
    assert decibels(tiled.image, sharp) > decibels(whole.image, sharp) - 0.1
    assert abs(np.diff((tiled.image - whole.image)[:, :150].mean(0))).max() < 0.5 / 255


@pytest.mark.parametrize("stride", [96, 200, 500])
@pytest.mark.parametrize("shape", [(700, 900), (4000, 6000)])
def test_tiles_keep_close_when_the_kernel_changes_across_the_frame(shape, stride):
    whole = tuple(slice(0, side) for side in shape)
    for *axis, side in zip(shape, whole, (21, 21), tiling.plan(shape, whole, (21, 21), stride).shape):
        served = [span.weight.sum() for span in tiling.split(*axis, side)]
        assert max(served) < 1.5 * stride + tiling.halo(21)


def test_the_many_threads_that_feed_an_accelerator_give_the_same_bits_each_time(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(tiling, "TILE", 64)
    image, steps = np.random.default_rng(0).random((300, 400, 3), "f4"), []

    def brighten(params, canvas):
        return Solution(1.5 * canvas.blurred, canvas.mask)

    first, second = (deblur(image, KERNEL, method=brighten, progress=lambda *s: steps.append(s)) for _ in range(2))
    assert steps[-1][2] > tiling.FEEDERS
    np.testing.assert_allclose(first.image, np.minimum(1.5 * image, 1), atol=1e-6)
    np.testing.assert_array_equal(first.image, second.image)
    assert first.image.max() == first.inliers.min() == first.inliers.max() == 1


def test_a_solver_that_answers_in_grey_fills_every_channel():
    image = np.random.default_rng(0).random((20, 20, 3), "f4")
    restored = deblur(image, KERNEL, method=lambda params, canvas: Solution(canvas.blurred[:1], canvas.mask))
    np.testing.assert_array_equal(restored.image, image[..., [0, 0, 0]])
    assert restored.inliers.min() == 1


def test_a_crop_is_that_part_of_the_whole():
    blurred, _ = photograph(scene(56, 330, left=20), KERNEL, 0.01)
    whole, part = (deblur(blurred, KERNEL, method="tv-l2", crop=crop) for crop in (None, (150, 5, 20, 30)))
    assert decibels(part.image, whole.image[5:35, 150:170]) > 50
    assert (part.noise, part.inliers.shape) == (whole.noise, (30, 20))


def test_tiles_and_batches_spread_over_devices():
    program = """
import jax, numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from hqdeblur import deblur, tiling
from hqdeblur.core.canvas import Solution

def where(params, canvas):
    return Solution(canvas.blurred, canvas.mask * jax.lax.axis_index("tiles") / 4)

tiling.TILE = 64
image, kernel = np.random.default_rng(0).random((20, 600), "f4"), np.ones((3, 3))
restored = deblur(image, kernel, method=where)
assert abs(restored.image - image).max() < 1e-6
assert {0, 0.25, 0.5} <= set(restored.inliers.ravel().round(3).tolist())
whole = jax.jit(lambda x: deblur(x, kernel, method="tv-l2").image)(image)
assert abs(deblur(image, kernel, method="tv-l2").image - whole).mean() < 0.01

batch = image.reshape(20, 3, 200).swapaxes(0, 1)[..., :20]
spread = jax.device_put(batch, NamedSharding(Mesh(np.array(jax.devices()), ("images",)), PartitionSpec("images")))
result = jax.jit(jax.vmap(lambda x: deblur(x, kernel, method="tv-l2").image))(spread)
assert len(result.sharding.device_set) == 3 and not result.sharding.is_fully_replicated
assert abs(np.asarray(result)[2] - deblur(batch[2], kernel, method="tv-l2").image).max() < 1e-3
"""
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    subprocess.run([sys.executable, "-c", program], check=True, env=environment)


@pytest.mark.parametrize("kernel", [3, 21, 75, 151])
@pytest.mark.parametrize("shape", [(200, 200), (900, 1200), (4000, 6000), (160, 30000)])
def test_the_tiles_that_run_together_stay_within_the_limit(shape, kernel):
    canvas, at_once = tiling.plan(shape, tuple(slice(0, side) for side in shape), (kernel, kernel))
    assert np.prod(canvas) * at_once <= (2.6e6 if kernel > 32 and np.prod(shape) < 20e6 else 1.2e6)


def test_a_long_kernel_is_not_cut_where_that_would_double_the_work():
    assert tiling.plan((900, 1200), np.s_[0:900, 0:1200], (75, 75)).shape == (1024, 1280)
