"""Teaches a solver of three stages what the default one does in eight."""

import numpy as np
from jax import Array

from hqdeblur.solvers import learned
from hqdeblur.training import solver
from hqdeblur.weights import shipped

INHERITED = [0, 3, 6]  # of ten choices of the teacher's stages, these scored best before any training
STRIDES = (1.5, 3)  # over-relaxation fills borders and outliers in sooner, which few stages need
TRUTH = 0.3  # the sharp scene's share of the target, which lets the pupil learn what the teacher never saw


def first_pupil() -> learned.LearnedParams:
    """The shipped `learned`, with only its `INHERITED` stages, and with `STRIDES`."""
    teacher = shipped("learned")
    controller = teacher.controller | {"strides": np.array(STRIDES, np.float32)}
    return teacher._replace(stages=teacher.stages[INHERITED], controller=controller)


def loss(params: learned.LearnedParams, example: solver.Example) -> tuple[Array, Array]:
    """An estimate of the last stage's negative PSNR, and its PSNR.

    Most of any solver's error is detail that the blur has destroyed, and its slope is only noise. The teacher's
    answer holds none of it, so it stands in for the scene, and the error that it leaves is added as a constant.
    """
    canvas, sharp, grey = example
    pupil, teacher = (
        solver.shown(learned.run_stages(each, canvas, len(each.stages), grey)[0].latent)
        for each in (params, shipped("learned"))
    )
    truth = solver.shown(sharp)
    gap = solver.error(canvas, pupil, teacher + TRUTH * (truth - teacher))
    expected = gap + (1 - TRUTH**2) * solver.error(canvas, teacher, truth)
    return -solver.decibels(expected), solver.decibels(solver.error(canvas, pupil, truth))
