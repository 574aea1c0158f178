"""Dong et al. 2018, Figure 3: real photographs, with estimated kernels and the model for Gaussian noise."""

import hqdeblur
from experiments.support import display
from experiments.support.contenders import CONTENDERS
from experiments.support.harness import Run, launch
from hqdeblur import kernels

METHODS = ("input", "tv-l1", "whyte", "em", "cascade")


def experiment(run: Run) -> None:
    pictures, rows = [], []
    for build in run.cases("real", 2):
        case = build()
        case = case._replace(kernel=hqdeblur.estimate_kernel(case.blurred))
        pictures.append({method: CONTENDERS[method](case, "gaussian") for method in METHODS})
        rows.append({"photograph": case.name, "blur, px": max(kernels.extent(case.kernel))})
    display.gallery(run, "dong_figure3", pictures)
    display.write_table(run, "dong_figure3", "Figure 3: real photographs", rows)


if __name__ == "__main__":
    launch(experiment)
