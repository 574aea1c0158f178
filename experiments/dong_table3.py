"""Dong et al. 2018, Table 3: mixed noise."""

from experiments.support import dong
from experiments.support.harness import Run, launch

PUBLISHED = {
    "TVL2": [22.32, 20.55, 18.95, 17.47, 16.16],
    "EPLL": [13.42, 15.17, 17.37, 19.16, 20.37],
    "MLP": [16.98, 18.58, 18.85, 18.84, 18.8],
    "CSF": [23.43, 23.05, 22.58, 22.04, 21.42],
    "TVL1": [26.43, 25.4, 24.5, 23.73, 23.03],
    "Whyte": [18.42, 16.12, 14.45, 12.96, 11.65],
    "Cho": [27.15, 24.87, 23.23, 22.89, 22.38],
    "Ours": [26.23, 25.5, 24.77, 24.14, 23.5],
}


def experiment(run: Run) -> None:
    dong.table(run, "dong_table3", "Table 3: mixed noise", [f"mixed{n}" for n in range(1, 6)], PUBLISHED)


if __name__ == "__main__":
    launch(experiment)
