"""Dong et al. 2018, Table 2: impulse noise."""

from experiments.support import dong
from experiments.support.harness import Run, launch

PUBLISHED = {
    "TVL2": [22.34, 20.64, 19.23, 17.94, 16.84],
    "EPLL": [13.59, 15.48, 17.79, 19.66, 20.87],
    "CSF": [23.48, 23.04, 22.62, 22.11, 21.62],
    "TVL1": [27.1, 26.99, 26.89, 26.74, 26.61],
    "Whyte": [18.57, 16.39, 14.88, 13.59, 12.49],
    "Cho": [27.73, 27.65, 27.57, 27.41, 27.24],
    "Ours": [29.75, 29.39, 29.09, 28.76, 28.47],
}


def experiment(run: Run) -> None:
    dong.table(run, "dong_table2", "Table 2: impulse noise", [f"impulse{n}" for n in range(1, 6)], PUBLISHED)


if __name__ == "__main__":
    launch(experiment)
