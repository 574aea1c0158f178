"""Dong et al. 2018, Figure 6: data terms and priors under impulse noise, and the ablations."""

from experiments.support import dong
from experiments.support.harness import Run, launch


def experiment(run: Run) -> None:
    ablations = ["cascade, shared stages", "cascade, no filters", "cascade, Algorithm 1 alone"]
    methods = ["input", "tv-l2", "epll", "csf", "lorentzian", "tv-l1", "em", *ablations, "cascade"]
    dong.comparison(run, "dong_figure6", "Figure 6: data terms", "impulse3", methods, 20)


if __name__ == "__main__":
    launch(experiment)
