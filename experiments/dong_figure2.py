"""Dong et al. 2018, Figure 2: impulse noise through each method."""

from experiments.support import dong
from experiments.support.harness import Run, launch


def experiment(run: Run) -> None:
    methods = ["input", "tv-l2", "epll", "csf", "tv-l1", "whyte", "em", "cascade"]
    dong.comparison(run, "dong_figure2", "Figure 2: impulse noise", "impulse3", methods, dong.SUBSET)


if __name__ == "__main__":
    launch(experiment)
