"""Dong et al. 2018, Figure 1: Gaussian RBFs can stand in for the shrinkage of a given penalty."""

import numpy as np

from experiments.support import display
from experiments.support.harness import Run, launch
from hqdeblur.core import shrinkage

PENALTIES = {"l1": lambda z: 0.2 * abs(z), "Lorentzian": lambda z: 0.02 * np.log1p((z / 0.15) ** 2)}


def experiment(run: Run) -> None:
    figure, grid = display.panels(len(PENALTIES), 2)
    inputs, candidates, rows = shrinkage.TABLE_INPUTS, np.linspace(-1.1, 1.1, 8801), []
    for (left, right), (name, penalty) in zip(grid, PENALTIES.items()):
        exact = candidates[((inputs[:, None] - candidates) ** 2 / 2 + penalty(candidates)).argmin(1)]
        fitted = np.asarray(shrinkage.rbf_shrinkage(inputs, shrinkage.fit_rbf(exact)))
        left.plot(255 * inputs, penalty(inputs))
        left.set_title(f"{name} penalty")
        right.plot(255 * inputs, 255 * exact, label="minimiser of eq. 6")
        right.plot(255 * inputs, 255 * fitted, "-.", label="RBFs")
        right.legend()
        rows.append({"penalty": name, "largest error, of 255": 255 * abs(fitted - exact).max()})
    figure.savefig(run.path("dong_figure1.png"))
    display.write_table(run, "dong_figure1", "Figure 1: RBF fits", rows)


if __name__ == "__main__":
    launch(experiment)
