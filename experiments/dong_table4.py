"""Dong et al. 2018, Table 4: Poisson noise and saturation."""

from experiments.support import dong
from experiments.support.harness import Run, launch

PUBLISHED = {
    "TVL2": [23.95, 23.07],
    "EPLL": [14.31, 27.77],
    "CSF": [23.9, 26.72],
    "TVL1": [23.96, 26.4],
    "Whyte": [19.22, 22.85],
    "Cho": [17.51, 28.17],
    "Ours": [24.31, 29.55],
}


def experiment(run: Run) -> None:
    dong.table(run, "dong_table4", "Table 4: Poisson noise and saturation", ["poisson", "saturation"], PUBLISHED)


if __name__ == "__main__":
    launch(experiment)
