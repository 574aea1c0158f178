"""Dong et al. 2018, Table 5: seconds and PSNR. Run it on a machine that is doing nothing else."""

import numpy as np

from experiments.support import display
from experiments.support.datasets import Case
from experiments.support.harness import Row, Run, column, launch, measure, restore_and_score

SETS = {"impulse3": 3, "saturation": 1}
PUBLISHED = {  # seconds on an i7-6700, at 280 x 280 and at 600 x 800
    "epll": (58.97, 329.70),
    "csf": (1.98, 13.79),
    "tv-l1": (2.78, 15.07),
    "em": (4.28, 26.30),
    "cascade": (3.71, 23.23),
}


def _warm(set_name: str, case: Case, method: str) -> Row:
    restore_and_score(set_name, case, method)
    return restore_and_score(set_name, case, method)


def experiment(run: Run) -> None:
    rows = measure(run, "dong_table5", SETS, list(PUBLISHED), _warm)
    seconds = {m: [np.median(column(rows, "seconds", set=s, method=m)) for s in SETS] for m in PUBLISHED}
    header = ["method", *(f"{name}, seconds" for name in SETS), "paper, 280 x 280", "paper, 600 x 800"]
    times = display.markdown(header, [[method, *seconds[method], *PUBLISHED[method]] for method in PUBLISHED])
    display.write_page(run, "dong_table5", "# Table 5: warm time, and PSNR / SSIM", times, display.scores(rows))
    display.plot_scores(run, "dong_table5", rows)


if __name__ == "__main__":
    launch(experiment)
