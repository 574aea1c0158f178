"""Dong et al. 2018, Figure 5: fixed l2 and l1 shrinkages at several tau, against the learned ones (Nf = 0)."""

import numpy as np

from experiments.support import display, dong
from experiments.support.contenders import trained
from experiments.support.harness import Run, launch
from hqdeblur.core import shrinkage
from hqdeblur.metrics import psnr
from hqdeblur.solvers import cascade

FIXED = {"l2": (shrinkage.quadratic_shrinkage, (0.1, 1, 10)), "l1": (shrinkage.soft_threshold, (10, 50, 250))}
LAMBDAS = (0.3, 0.02)  # from the first stage to the last, under a fixed shrinkage


def experiment(run: Run) -> None:
    learned, case = trained("cascade-impulse-no-filters"), run.cases("impulse5")[0]()
    shown = [[(f"learned, stage {stage}", learned, stage) for stage in (1, 10, 20)]]
    for name, (shrink, taus) in FIXED.items():
        start = cascade.lorentzian_start((1, 1), LAMBDAS, filters=0)
        fits = [
            np.tile(shrinkage.fit_rbf(shrink(shrinkage.TABLE_INPUTS, 1 / tau)), (cascade.STAGES, 1)) for tau in taus
        ]
        shown.insert(
            -1, [(f"{name}, tau = {tau}", start._replace(residual_rbf=fit), 20) for tau, fit in zip(taus, fits)]
        )
    (figure, grid), rows = display.panels(3, 4), []
    for (curves, *pictures), variants in zip(grid, shown):
        for axes, (title, params, stage) in zip(pictures, variants):
            _, latents, inside = dong.stage_by_stage(params, case)
            rows.append({"shrinkage": title, "PSNR": psnr(latents[stage][inside].clip(0, 1), case.sharp)})
            table = shrinkage.shrinkage_table(params.residual_rbf[stage - 1])
            curves.plot(255 * shrinkage.TABLE_INPUTS, 255 * table, label=title)
            display.show(axes, latents[stage][inside], f"{title} ({rows[-1]['PSNR']:.2f})")
        curves.legend(fontsize=7)
    figure.savefig(run.path("dong_figure5.png"))
    display.write_table(run, "dong_figure5", "Figure 5: fixed and learned shrinkages", rows)


if __name__ == "__main__":
    launch(experiment)
