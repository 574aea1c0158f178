"""Dong et al. 2018, Table 1: Gaussian noise."""

from experiments.support import dong
from experiments.support.harness import Run, launch

PUBLISHED = {
    "TVL2": [27.0, 25.49, 24.54, 23.86, 23.35],
    "EPLL": [27.64, 25.9, 24.86, 24.12, 23.56],
    "MLP": [26.49, 24.92, 23.9, 23.21, 22.71],
    "CSF": [25.55, 25.36, 24.99, 24.33, 23.45],
    "TVL1": [26.52, 25.55, 24.73, 24.04, 23.42],
    "Whyte": [25.48, 22.95, 20.78, 19.1, 17.77],
    "Cho": [27.24, 25.74, 24.92, 23.95, 23.35],
    "FCN": [26.46, 25.18, 24.47, 23.69, 23.61],
    "Ours": [26.47, 25.59, 24.86, 24.26, 23.73],
}


def experiment(run: Run) -> None:
    dong.table(run, "dong_table1", "Table 1: Gaussian noise", [f"gaussian{n}" for n in range(1, 6)], PUBLISHED)


if __name__ == "__main__":
    launch(experiment)
