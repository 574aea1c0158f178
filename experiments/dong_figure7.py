"""Dong et al. 2018, Figure 7: the learned data term with the EPLL prior."""

from experiments.support import dong
from experiments.support.harness import Run, launch


def experiment(run: Run) -> None:
    methods = ["input", "epll", "cascade", "cascade with epll"]
    dong.comparison(run, "dong_figure7", "Figure 7: with the EPLL prior", "mixed3", methods, dong.SUBSET)


if __name__ == "__main__":
    launch(experiment)
