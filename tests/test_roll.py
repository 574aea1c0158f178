import numpy as np
import pytest
from pictures import photograph, scene, shake
from scipy import ndimage

from hqdeblur import Status, deblur, kernels
from hqdeblur.blind import frame, levels, motion, roll
from hqdeblur.blind.forms import likeness
from hqdeblur.metrics import aligned_psnr

TIME = np.linspace(-1, 1, 21)
MOTION = motion.Motion(np.c_[4 * (TIME**2 - np.mean(TIME**2)), 4 * TIME], 0.018 * TIME, np.full(21, 1 / 21), 1.0)
PLACES = np.array([(row, column) for row in (-120, 0, 120) for column in (-150, -50, 50, 150)], float)
SHARP = scene(350, 440, top=10, left=40)


def shaken(sharp, poses=MOTION):
    """The mean of the picture in each pose, by SciPy's own rotation."""
    turned = (
        ndimage.rotate(sharp, -np.degrees(angle), reshape=False, order=1, mode="reflect") for angle in poses.angles
    )
    return np.mean([ndimage.shift(each, by, order=1, mode="reflect") for each, by in zip(turned, poses.shifts)], 0)


def find(image, kernel):
    return roll.find_motion(frame.frame_of(image, None, 1.0), kernel, None, lambda *step: None)


@pytest.mark.parametrize("place", [(0, 0), (-120, 150), (100, 30), (20, -160)])
def test_the_kernel_at_a_place_is_what_becomes_of_a_point_there(place):
    point = np.zeros((301, 401), "f4")
    point[150 + place[0], 200 + place[1]] = 1
    trail = shaken(point)[135 + place[0] :, 185 + place[1] :][:31, :31]
    kernel = motion.kernel_at(MOTION, np.array(place))
    assert likeness(kernel, trail) > 0.99
    assert likeness(motion.kernel_at(MOTION, np.array(place) / 2, 0.5), levels.zoom(trail, 0.5, 17)) > 0.98


def test_the_motion_is_recovered_from_its_kernels():
    local = np.stack([kernels.reframe(motion.kernel_at(MOTION, place), (32, 32)) for place in PLACES])
    angles, state = np.linspace(-0.03, 0.03, 21), np.zeros((21, 32, 32), "f4")
    problem = motion.tomography(PLACES, angles, np.ones((12, 32, 17)))
    for _ in range(5):
        state = motion.fit_density(problem, local, state)
    found, corner = motion.from_density(motion.density_of(state), angles, 1.0), np.array([-170, 210])
    assert likeness(motion.kernel_at(found, corner), motion.kernel_at(MOTION, corner)) > 0.97
    uniform, rolling = motion.misfits(problem, local, state)
    assert uniform > 10 * rolling


def test_a_rolled_photograph_is_restored_out_to_its_corners():
    blurred = photograph(shaken(SHARP), kernels.delta(), 0.005)[0]
    restored = deblur(blurred, method="fast")
    single = deblur(blurred, restored.kernel, method="fast")
    assert restored.status == Status.ROLLED
    assert likeness(restored.kernel, motion.kernel_at(MOTION, np.zeros(2))) > 0.9
    assert aligned_psnr(restored.image, SHARP) > max(aligned_psnr(each, SHARP) for each in (blurred, single.image)) + 2


@pytest.mark.parametrize("scale", [0.5, 1, 3 * levels.STEP**-2, 3])
def test_each_window_shows_its_place_in_the_frame(scale, monkeypatch):
    monkeypatch.setattr(frame, "LARGEST", 200)
    rows, columns = np.indices((420, 570), "f4") - np.array([209.5, 284.5], "f4")[:, None, None]
    found = list(frame.spread(frame.frame_of(0.5 + (rows + 2 * columns) / 2000, None, 1.0), scale, 24))
    assert len({tuple(place) for _, place in found}) == 12
    for window, place in found:
        assert window.grey.shape in [(23, 23), (24, 24)]
        seen = 2000 * (window.grey.mean() - 0.5) * scale / 3
        assert seen == pytest.approx(place @ (1, 2), abs=1.6)  # half a pixel on each axis


def test_a_slight_roll_in_a_large_frame_is_found_and_measured_at_full_resolution(monkeypatch):
    monkeypatch.setattr(frame, "LARGEST", 440)
    monkeypatch.setattr(roll, "FIRST_SIDE", 120)
    slight = MOTION._replace(angles=MOTION.angles / 4)
    blurred = photograph(shaken(np.pad(SHARP, [(0, 350), (0, 440)], "reflect"), slight), kernels.delta(), 0.005)[0]
    found = find(blurred, motion.kernel_at(slight, np.zeros(2)))
    assert found.scale == 1
    for corner in 2 * PLACES[[0, 3, 8, 11]]:
        assert likeness(motion.kernel_at(found, corner), motion.kernel_at(slight, corner)) > 0.93


@pytest.mark.parametrize(("growth", "kept"), [(1.1, True), (2.2, False)])
def test_a_blur_that_runs_away_on_the_finer_levels_is_given_up(growth, kept, monkeypatch):
    first = MOTION._replace(shifts=MOTION.shifts / growth, angles=MOTION.angles / growth)
    monkeypatch.setattr(roll, "stages", lambda *_: [roll.Stage(each, 0.2, 0.02) for each in (first, MOTION)])
    monkeypatch.setattr(roll, "lead", lambda *_: 1)
    assert (find(SHARP, kernels.delta()) is not None) == kept


def test_plain_shake_is_not_taken_for_roll():
    assert find(photograph(SHARP, shake(12), 0.005)[0], shake(12)) is None


@pytest.mark.parametrize("kernel", [kernels.delta(), shake(12)], ids=["still", "shaken"])
def test_shallow_focus_is_not_taken_for_roll(kernel, monkeypatch):
    for guard in ("LEAST_VARIATION", "LEAST_ADVANTAGE", "HOPEFUL"):  # only the photograph's spectrum is left to tell
        monkeypatch.setattr(roll, guard, 0)
    monkeypatch.setattr(roll, "RUNAWAY", np.inf)
    away = np.clip(np.hypot(*np.ogrid[-175:175, -220:220]) / 80 - 0.7, 0, 1)
    portrait = SHARP + away * (ndimage.convolve(SHARP, kernels.disc(4)) - SHARP)
    assert find(photograph(portrait, kernel, 0.005)[0], kernel) is None
