"""Dong et al. 2018, Figure 8: PSNR by stage, under impulse noise."""

import numpy as np

import hqdeblur
from experiments.support import display, dong
from experiments.support.contenders import trained
from experiments.support.datasets import Case
from experiments.support.harness import Row, Run, column, launch, measure
from hqdeblur.metrics import psnr
from hqdeblur.solvers.cascade import STAGES

METHODS = ("cascade", "cascade, Algorithm 1 alone")


def _by_stage(set_name: str, case: Case, method: str) -> Row:
    params = hqdeblur.default_params("cascade-impulse") if method == "cascade" else trained("cascade-impulse-greedy")
    _, latents, inside = dong.stage_by_stage(params, case)
    return {str(stage): float(psnr(latent[inside].clip(0, 1), case.sharp)) for stage, latent in enumerate(latents)}


def experiment(run: Run) -> None:
    rows = measure(run, "dong_figure8", {"impulse3": 20}, METHODS, _by_stage)
    means = np.array([[column(rows, str(stage), method=m).mean() for m in METHODS] for stage in range(STAGES + 1)])
    table = display.markdown(["stage", *METHODS], [[stage, *row] for stage, row in enumerate(means)])
    display.write_page(run, "dong_figure8", "# Figure 8: PSNR by stage", table)
    figure, ((axes,),) = display.panels(1, 1, 5)
    axes.plot(means, "o-", label=METHODS)
    axes.set(xlabel="stage", ylabel="PSNR (dB)")
    axes.legend()
    figure.savefig(run.path("dong_figure8.png"))


if __name__ == "__main__":
    launch(experiment)
