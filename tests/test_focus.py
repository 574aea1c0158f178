import jax
import numpy as np
import pytest
from pictures import photograph, scene, shake
from scipy import ndimage

from hqdeblur import Status, deblur, kernels
from hqdeblur.blind import contest, estimate, focus, levels
from hqdeblur.blind.descent import Candidate, Source
from hqdeblur.blind.forms import likeness
from hqdeblur.training import focus as trainer
from hqdeblur.weights import shipped

SHAKEN = photograph(scene(170), shake(12, seed=4), 0.005)[0]


def in_focus(side):
    """A scene that is out of focus, except for a square of `side` pixels."""
    sharp, subject = scene(200), np.zeros((200, 200))
    subject[60 : 60 + side, 35 : 35 + side] = 1
    soft = ndimage.convolve(sharp, kernels.disc(3), mode="nearest")
    return photograph(soft + (sharp - soft) * ndimage.gaussian_filter(subject, 4), kernels.delta(), 0.004)[0]


def odds(image, ignored=None, params=None):
    return focus.log_odds(params or shipped("focus"), levels.finest_level(image, ignored))


def test_a_sharp_subject_before_a_soft_background_comes_back_as_it_was():
    restored = deblur(in_focus(60))
    assert restored.status == Status.NO_BLUR
    np.testing.assert_array_equal(restored.image, in_focus(60))


def test_a_small_sharp_subject_is_told_from_shake_and_from_missed_focus():
    assert min(odds(scene(170)), odds(in_focus(60))) > 1
    assert max(odds(SHAKEN), odds(in_focus(0))) < -1


def test_the_rims_of_holes_are_not_taken_for_sharp_edges():
    holes = np.zeros(SHAKEN.shape, bool)
    holes[40:70, 30:120] = holes[100:140, 60:80] = True
    assert odds(np.where(holes, 1, SHAKEN), holes) == pytest.approx(odds(SHAKEN), abs=1)


def test_only_a_doubtful_spot_on_a_partly_sharp_photograph_is_refused():
    def refused(image, kernel, merit):
        return estimate.only_shallow_focus(levels.finest_level(image), kernel, merit)

    assert refused(in_focus(60), kernels.disc(3), 2.5)
    assert not refused(in_focus(0), kernels.disc(3), 2.5)
    assert not refused(in_focus(60), shake(20, seed=5), 2.5)
    assert not refused(in_focus(90), kernels.disc(3), contest.SURE)


def test_a_refused_winner_is_where_the_search_for_roll_starts(monkeypatch):
    blurs = kernels.disc(3), shake(20, seed=5)
    rivals = [Candidate(Source.VARIATIONAL, None, levels.PLAIN, kernel, 1.0) for kernel in blurs]
    monkeypatch.setattr(contest, "compete", lambda *_: [(rivals, np.array([2.5, 1]))])
    found = estimate.estimate(estimate.look_at(in_focus(60), None, 1.0), None, "learned", lambda *_: None)
    assert (found.kernel.tolist(), found.status) == ([[1]], Status.NO_BLUR)
    assert likeness(found.hint, blurs[0]) > 0.99


@pytest.mark.slow
def test_the_network_learns_and_a_killed_run_resumes_to_the_same_end(tmp_path, monkeypatch):
    def train(report, checkpoint=None):
        start, photographs = focus.init_params(jax.random.key(0)), [np.uint8(255 * scene(300, colour=True))]
        return trainer.train(start, photographs, trainer.Settings(steps=120, batch=8), report, checkpoint)

    def kill(*report):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(kill, tmp_path / "run")
    steps = []
    resumed = train(lambda *report: steps.append(report[1]), tmp_path / "run")
    assert steps == [120]
    jax.tree.map(np.testing.assert_array_equal, resumed, train(lambda *report: None))
    assert odds(scene(170), params=resumed) > odds(SHAKEN, params=resumed) + 1
