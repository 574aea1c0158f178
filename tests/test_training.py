import jax
import numpy as np
import pytest
from pictures import decibels, photograph, scene, shake
from PIL import Image

import hqdeblur
from hqdeblur.solvers import cascade, learned
from hqdeblur.training import cli, degrade, distillation, examples, mistakes, mixtures, solver, stagewise, synthetic

SOURCE = examples.synthetic([scene(200)], degrade.parse_noise("impulse:0.03"), 64, seed=0)
TINY = stagewise.Settings(examples=3, iterations=4, joint_steps=4)
TINY_FLAGS = ["--stages=3", "--filters=0", "--side=64", "--examples=3", "--iterations=4", "--steps=4"]
PHOTOGRAPHS = [np.uint8(255 * scene(200, colour=True))]
ROUNDING = {"atol": 1e-6} if jax.default_backend() == "cpu" else {"rtol": 2e-5, "atol": 1e-5}


class Killed(Exception):
    pass


def killed_at(step):
    def report(phase, done, total, score):
        if (phase, done) == step:
            raise Killed

    return report


def assert_same(first, second):
    jax.tree.map(lambda a, b: np.testing.assert_allclose(a, b, **ROUNDING), first, second)


def test_psnr_rises_stage_by_stage_and_a_killed_run_resumes_to_the_same_end(tmp_path, monkeypatch):
    monkeypatch.setattr(stagewise, "SAVE_EVERY", 2)
    start, scores, path = stagewise.start_for(SOURCE, 3, 0), [], tmp_path / "checkpoint"
    whole = stagewise.train(stagewise.CASCADE, start, SOURCE, TINY, lambda *report: scores.append(report[-1]))
    data = examples.batch(SOURCE, range(3))
    untrained = -stagewise.loss(cascade.stage, start, data, jax.vmap(cascade.start)(data.canvas), 1)[0]
    assert scores[0] < scores[1] < scores[2] > untrained

    for step in [("stage", 1), ("joint", 2)]:
        with pytest.raises(Killed):
            stagewise.train(stagewise.CASCADE, start, SOURCE, TINY, killed_at(step), path)
    reports = []
    assert_same(stagewise.train(stagewise.CASCADE, start, SOURCE, TINY, lambda *r: reports.append(r[:2]), path), whole)
    assert reports == [("joint", 4)]
    with pytest.raises(ValueError, match="other settings"):
        stagewise.train(stagewise.CASCADE, start, SOURCE, TINY._replace(iterations=5), print, path)


def test_shared_stages_stay_the_same():
    start = stagewise.start_for(SOURCE, 3, 0)
    shared = stagewise.train(stagewise.CASCADE, start, SOURCE, TINY._replace(shared=True), lambda *report: None)
    assert np.ptp(shared.residual_rbf, axis=0).max() == 0
    assert abs(shared.log_lambda[0] - start.log_lambda[1]) > 0.01


@pytest.mark.parametrize("data", ["images", "triples"])
def test_the_command_trains_a_file_that_deblur_takes(data, tmp_path):
    kernel = shake(7)
    blurred, sharp = photograph(scene(90), kernel, impulses=0.03)
    for folder, image in [("blurred", blurred), ("sharp", sharp), ("kernel", kernel / kernel.max())]:
        (tmp_path / folder).mkdir()
        Image.fromarray(degrade.quantise(image)).save(tmp_path / folder / "a.png")
    source = (
        [f"--triples={tmp_path}"] if data == "triples" else [f"--images={tmp_path / 'sharp'}", "--noise=impulse:0.03"]
    )
    output = tmp_path / "mine.safetensors"
    cli.main([*source, *TINY_FLAGS, f"--output={output}"])
    restored = hqdeblur.deblur(blurred, kernel, params=hqdeblur.load_params(output))
    assert decibels(restored.image, sharp) > decibels(blurred, sharp) + 3
    assert list(tmp_path.glob("*.checkpoint")) == []
    with pytest.raises(ValueError, match="exists"):
        cli.main([*source, f"--output={output}"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--images=.", "--noise=gaussian:5"], "0.02 for 2%"),
        (["--images=.", "--noise=speckle:0.1"], "cannot read the noise"),
        (["--images=.", "--noise=impulse:0.1"], "no files"),
        (["--images=."], "either"),
        (["magic", "--images=."], "no model"),
        (["judge"], "needs --images"),
        (["fast", "--images=.", "--stages=5"], "fast has no use for --stages: it takes --batch, "),
        (["csf", "--images=.", "--noise=impulse:0.1", "--filters=0"], "no use for --filters"),
        (["epll", "--images=.", "--noise=impulse:0.1"], "no use for --noise"),
        (["epll", "--images=.", "--start=a", "--stages=3"], "no use for --stages"),
        (["learned", "--images=.", "--start=a", "--stages=3"], "no effect with --start"),
        (["--images=.", "--start=paper", "--stages=3", "--clipping"], "--clipping is for a new model"),
        (["--triples=.", "--wrong_kernels=0.5"], "their own kernels"),
    ],
)
def test_a_wrong_command_is_named(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(ValueError, match=message):
        cli.main([*arguments, "--output=out"])


def test_the_default_solver_trains_from_scratch_and_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(solver, "SAVE_EVERY", 30)
    start, path = learned.untied(learned.init_params(jax.random.key(0), 2, (8, 8, 8), 8)), tmp_path / "checkpoint"
    settings, reports = solver.Settings(steps=60, batch=2, side=48, learning_rate=0.02, longest_blur=9), []
    with pytest.raises(Killed):
        solver.train(start, PHOTOGRAPHS, settings, killed_at(("solver", 30)), path)
    trained = solver.train(start, PHOTOGRAPHS, settings, lambda *report: reports.append(report[1]), path)
    assert reports == [60]
    assert not np.allclose(*trained.network["enter"])
    cases = [photograph(scene(56, left=left), shake(7), noise) for left in (0, 100) for noise in (0.002, 0.01, 0.04)]
    before, after = (
        np.mean([decibels(hqdeblur.deblur(blurred, shake(7), params=params).image, sharp) for blurred, sharp in cases])
        for params in (start, trained)
    )
    assert after > before + 1


@pytest.mark.slow
def test_the_loss_of_distillation_is_the_negative_psnr_of_the_teacher_itself():
    banks = solver.make_banks(PHOTOGRAPHS, solver.Settings(1, 1, 48, longest_blur=9), None, None)
    example = jax.jit(synthetic.sample, static_argnums=2)(jax.random.key(0), banks, 48)
    loss, score = map(float, jax.jit(distillation.loss)(hqdeblur.default_params(), example))
    assert -loss == pytest.approx(score, abs=0.05)
    assert score == pytest.approx(float(jax.jit(solver.loss)(hqdeblur.default_params(), example)[1]), abs=0.05)


@pytest.mark.slow
def test_the_command_distils_three_stages_that_beat_their_start(tmp_path):
    Image.fromarray(PHOTOGRAPHS[0]).save(tmp_path / "a.png")
    flags = ["--steps=100", "--batch=2", "--side=64", "--longest_blur=12", "--learning_rate=0.001", "--shared"]
    cli.main(["fast", f"--images={tmp_path}", *flags, f"--output={tmp_path / 'pupil.safetensors'}"])
    cases = [photograph(scene(80, left=left), shake(9), impulses=0.03) for left in (0, 100, 200)]
    before, after = (
        np.mean([decibels(hqdeblur.deblur(blurred, shake(9), params=params).image, sharp) for blurred, sharp in cases])
        for params in (distillation.first_pupil(), hqdeblur.load_params(tmp_path / "pupil.safetensors"))
    )
    assert after > before + 0.5


def test_the_patch_mixture_gets_likelier():
    scores = []
    params = mixtures.fit_patches([scene(200)], 3, 6, 0, lambda *report: scores.append(report[-1]))
    assert scores[-1] > scores[0]
    assert np.exp(params.log_weights).sum() == pytest.approx(1, abs=1e-5)


@pytest.mark.slow
def test_tuning_repairs_a_bad_setting():
    from hqdeblur.methods import lookup
    from hqdeblur.training import tuning

    bad, example = lookup("tv-l1", hqdeblur.default_params("tv-l1")._replace(strength=3.0)), SOURCE(99)
    tuned = tuning.tune(bad, SOURCE, 20, 0.2, lambda *report: None)
    before, after = (examples.score(bad.solve(p, example.canvas).latent, example) for p in (bad.params, tuned))
    assert after > before + 1


@pytest.mark.slow
def test_the_estimator_trains_and_the_judge_is_fitted(monkeypatch):
    from hqdeblur.blind import judge as judging
    from hqdeblur.blind.learned import init_params
    from hqdeblur.training import estimator, judge

    start = init_params(jax.random.key(0))
    trained = estimator.train(start, PHOTOGRAPHS, estimator.Settings(steps=2), lambda *report: None)
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained))
    assert abs(trained.pixel_network["leave"]).max() > 0
    finisher = estimator.train(
        start, PHOTOGRAPHS, estimator.Settings(1), lambda *report: None, None, estimator.finishing
    )
    assert 0 < abs(finisher.pixel_network["leave"]).max() < np.inf
    assert np.isfinite(judge.contest_table(np.random.default_rng(0), PHOTOGRAPHS)[0, 0]).all()

    table = np.random.default_rng(0).standard_normal((200, 3, judge.FEATURES + 1), "f4")
    table[..., -1] = 1 + table[..., 0] - table[..., 5]
    assert abs(judging.merit(judge.fit(table), table[..., :-1]) - table[..., -1]).mean() < 0.1


def test_an_estimate_is_moved_onto_the_true_kernel():
    kernel = hqdeblur.kernels.reframe(shake(9), (21, 21))
    moved, error = mistakes.aligned(np.roll(kernel, (2, -3), (0, 1)), kernel)
    np.testing.assert_allclose(moved, kernel, atol=1e-4)
    assert error < 1e-3 < mistakes.aligned(kernel.T, kernel)[1]


def test_moving_an_estimate_by_half_a_pixel_spreads_no_haze_over_the_frame():
    dot = hqdeblur.kernels.delta((61, 61))
    moved, _ = mistakes.aligned(dot, (dot + np.roll(dot, 1, 0)) / 2)
    assert moved[30:32, 30].min() > 0.4
    assert moved[25:37, 25:37].sum() > 0.995


@pytest.mark.slow
def test_the_solver_trains_on_the_estimators_own_errors(tmp_path):
    start, phases = learned.init_params(jax.random.key(0), 2, (8, 8, 8), 8), []
    settings = solver.Settings(steps=2, batch=2, side=48, longest_blur=12, estimated=2, soft=1)
    trained = solver.train(start, PHOTOGRAPHS, settings, lambda *report: phases.append(report[0]), tmp_path / "run")
    assert phases == ["kernels", "kernels", "solver"]
    assert all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(trained))
    pairs = mistakes.estimated_pairs(PHOTOGRAPHS, 2, 12, 0, None, solver.kernels_beside(tmp_path / "run"))
    assert pairs
    assert all(0 < np.sum((true - found) ** 2) < 0.6 * np.sum(true**2) for true, found in pairs)
