"""Dong et al. 2018, Figure 4: the shrinkage functions by stage, and the outliers that they find (Nf = 0)."""

import jax
import numpy as np

from experiments.support import display, dong
from experiments.support.contenders import trained
from experiments.support.harness import Run, launch
from hqdeblur.core.operators import convolve
from hqdeblur.core.shrinkage import TABLE_INPUTS
from hqdeblur.metrics import psnr
from hqdeblur.solvers import cascade

STAGES = (1, 2, 5, 10, 15, 20)


def experiment(run: Run) -> None:
    params, case = trained("cascade-impulse-no-filters"), run.cases("impulse5")[0]()
    canvas, latents, inside = dong.stage_by_stage(params, case)
    (figure, grid), rows = display.panels(5, len(STAGES)), []
    for axes, number in zip(grid.T, STAGES):
        stage = jax.tree.map(lambda leaf, index=number - 1: leaf[index], params)
        residual = case.blurred - np.asarray(convolve(latents[number - 1], canvas.otf))[inside]
        outliers, result = np.asarray(cascade.shrink_residual(stage, residual)), latents[number][inside]
        display.show(axes[0], residual, f"stage {number}: b - K l", (-0.5, 0.5))
        axes[1].plot(255 * TABLE_INPUTS, 255 * cascade.shrink_residual(stage, TABLE_INPUTS))
        display.show(axes[2], outliers, "z", (-0.5, 0.5))
        display.show(axes[3], case.blurred - outliers, "b - z")
        display.show(axes[4], result, "l")
        rows.append({"stage": number, "lambda": f"{np.exp(stage.log_lambda):.4f}", "PSNR": psnr(result, case.sharp)})
    figure.savefig(run.path("dong_figure4.png"))
    display.write_table(run, "dong_figure4", "Figure 4: stage by stage", rows)


if __name__ == "__main__":
    launch(experiment)
