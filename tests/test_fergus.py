import numpy as np
import pytest
from pictures import photograph, scene, shake
from scipy import integrate

import hqdeblur
from hqdeblur.blind import fergus, levels
from hqdeblur.blind.forms import likeness
from hqdeblur.training.mixtures import fit_gradients


@pytest.mark.parametrize("z", [-300, -20, -3.1, -2.9, 0, 2, 15])
def test_the_rectified_gaussian_matches_quadrature(z):
    grid = np.linspace(0, 30 / max(-z, 1), 200001) / 10
    log_density = 10 * z * grid - 100 * grid**2 / 2
    log_density -= np.log(integrate.simpson(np.exp(log_density), x=grid))
    mean, square, entropy = (integrate.simpson(np.exp(log_density) * f, x=grid) for f in (grid, grid**2, -log_density))
    moments = fergus.rectified_gaussian(np.float32(10 * z), np.float32(100))
    assert np.array(moments) == pytest.approx([mean, square - mean**2, entropy], rel=2e-3)


@pytest.mark.parametrize("seed", range(3))
def test_every_update_lowers_the_kl_cost(seed):
    blurred, _ = photograph(scene(60, top=20 + 40 * seed), shake(5, seed), 0.01)
    level = levels.on_canvas(levels.finest_level(blurred), (64, 64))
    q = fergus.start(level, levels.zoom(levels.first_kernel(), 1, 9))
    costs = [fergus.cost(fergus.PRIORS, level, q)]
    for update in 8 * (fergus.update_gradients, fergus.update_kernel, fergus.update_noise):
        q = update(fergus.PRIORS, level, q)
        costs.append(fergus.cost(fergus.PRIORS, level, q))
    changes = np.diff(costs).reshape(8, 3)
    assert changes.max() < 1e-5
    assert changes.min(0).max() < -1e-4  # each of the three does some work


def test_it_finds_most_shakes():
    truths = [shake(9, seed) for seed in (1, 2, 3)]
    found = [hqdeblur.estimate_kernel(photograph(scene(170), k, 0.003)[0], 13, method="fergus") for k in truths]
    assert np.median([likeness(*pair) for pair in zip(found, truths)]) > 0.95


def test_the_gradient_prior_recovers_a_known_mixture():
    rng = np.random.default_rng(0)
    steps = rng.standard_normal(200000) * rng.choice([0.02, 0.15], 200000, p=[0.7, 0.3])
    weights, variances = fit_gradients([steps.cumsum()[None]], components=2, steps=300)
    assert (*weights, *np.sqrt(variances)) == pytest.approx((0.7, 0.3, 0.02, 0.15), rel=0.03)
