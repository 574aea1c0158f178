import jax
import numpy as np
import pytest
from pictures import photograph, scene, shake
from scipy import ndimage

from hqdeblur import deblur, kernels, load_params, save_params, write_image
from hqdeblur.blind import levels, polish, windows
from hqdeblur.core.canvas import Solution
from hqdeblur.metrics import aligned_psnr
from hqdeblur.training import cli, polisher

KERNEL = kernels.reframe(shake(12, seed=4), (31, 31)).astype("f4")


def window(image):
    return windows.frame(levels.finest_level(image), 19, [(160, 31)], 160)[0]


def advice(level, kernel):
    return polish.advise(level, kernel, polish.solve_window(level, kernel))


def test_the_polisher_improves_a_soft_photograph(monkeypatch):
    blurred, sharp = photograph(ndimage.gaussian_filter(scene(170), 0.8), KERNEL, 0.003)
    polished = deblur(blurred).image
    monkeypatch.setattr(polish, "LARGEST", 0)
    assert aligned_psnr(polished, sharp) > aligned_psnr(deblur(blurred).image, sharp) + 0.1


def test_given_the_true_image_the_refit_points_to_the_true_kernel():
    sharp = np.pad(scene(100), 30, "linear_ramp", end_values=0.5)
    ones = np.ones_like(sharp)
    blurred = ndimage.convolve(sharp, KERNEL, mode="wrap")
    level = levels.Level(blurred, blurred, 0 * ones, ones, np.float32(0.003), np.float32(1))
    wrong = kernels.normalise(KERNEL * np.linspace(0.01, 2, 31, dtype="f4") ** 2)
    step = polish.advise(level, wrong, Solution(sharp[None], ones)).planes[..., 2]
    assert np.corrcoef(np.ravel(step), np.ravel(KERNEL - wrong))[0, 1] > 0.6


@pytest.mark.parametrize("level", [0, 0.5, 1, "noise"])
def test_a_window_without_evidence_still_gives_a_kernel_near_the_first(level):
    image = np.random.default_rng(0).random((140, 140), "f4") if level == "noise" else np.full((140, 140), level, "f4")
    polished = polish.polish(window(image), KERNEL)
    assert (polished.sum(), polished.min() >= 0) == (pytest.approx(1, abs=1e-4), True)
    assert np.corrcoef(polished.ravel(), KERNEL.ravel())[0, 1] > 0.7


def test_a_long_kernel_is_left_as_it_is():
    long = kernels.reframe(KERNEL, (111, 111))
    assert polish.polish(window(scene(140)), long) is long


@pytest.mark.slow
def test_the_network_learns_to_thin_a_kernel(tmp_path):
    true = kernels.reframe(KERNEL, (polisher.SIDE,) * 2)
    thick = ndimage.gaussian_filter(true, 0.8)
    planes, facts = jax.device_get(advice(window(photograph(scene(170), KERNEL, 0.003)[0]), thick))
    scores, start = [], polish.init_params(jax.random.key(0), 8)
    stacks, settings = np.dstack([thick, true, planes])[None], polisher.Settings(steps=150, batch=1, learning_rate=0.03)
    params = polisher.fit(start, stacks, facts[None], settings, lambda *report: scores.append(report[3]))
    assert scores[-1] < scores[0]
    save_params(tmp_path / "polisher.safetensors", params)
    thinned = polish.correct(load_params(tmp_path / "polisher.safetensors"), thick, polish.Advice(planes, facts))
    assert np.sum((thinned - true) ** 2) < 0.7 * np.sum((thick - true) ** 2)


@pytest.mark.slow
def test_a_killed_run_keeps_its_examples(tmp_path, monkeypatch):
    def kill(*report):
        raise KeyboardInterrupt

    monkeypatch.setattr(polisher, "SAVE_EVERY", 1)
    photographs, settings = [np.uint8(255 * scene(300, colour=True))], polisher.Settings(examples=2)
    with pytest.raises(KeyboardInterrupt):
        polisher.make_examples(photographs, settings, kill, tmp_path / "run")
    made = []
    resumed = polisher.make_examples(photographs, settings, lambda *report: made.append(report[1]), tmp_path / "run")
    assert made == [2]
    jax.tree.map(np.testing.assert_array_equal, resumed, polisher.make_examples(photographs, settings, print, None))


@pytest.mark.slow
def test_the_command_trains_one(tmp_path):
    write_image(tmp_path / "scene.png", scene(300, colour=True))
    output = tmp_path / "polisher.safetensors"
    cli.main(["polisher", f"--images={tmp_path}", "--examples=1", "--steps=2", "--batch=1", f"--output={output}"])
    assert not np.array_equal(load_params(output).leave, polish.init_params(jax.random.key(0)).leave)
