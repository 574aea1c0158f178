"""What the tables and figures of Dong et al. 2018 have in common."""

from collections.abc import Mapping, Sequence

import jax
import numpy as np

from experiments.support import display
from experiments.support.contenders import CONTENDERS, noise_type
from experiments.support.datasets import Case
from experiments.support.harness import Run, measure, restore_and_score
from hqdeblur.core.canvas import Canvas, make_canvas, placement
from hqdeblur.core.noise import noise_level
from hqdeblur.metrics import psnr
from hqdeblur.solvers import cascade

METHODS = ("tv-l2", "csf", "tv-l1", "whyte", "em", "cascade")
SLOW_METHODS = ("epll", "learned")
SUBSET, LARGE_SUBSET = 10, 2  # cases that the slow methods get: of 280 x 280 crops, and of whole photographs


def table(run: Run, name: str, title: str, sets: Sequence[str], published: Mapping[str, Sequence[float]]) -> None:
    """One of Tables 1 to 4: every case, then a subset with the slow methods too, then the paper's own PSNR."""
    whole = measure(run, name, dict.fromkeys(sets), METHODS, restore_and_score)
    few = {each: LARGE_SUBSET if each == "saturation" else SUBSET for each in sets}
    subset = measure(run, name, few, (*METHODS, *SLOW_METHODS), restore_and_score)
    display.write_page(
        run,
        name,
        f"# {title}",
        "PSNR / SSIM. `em` is the method that the paper calls Cho, and `cascade` the one that it calls Ours.",
        display.scores(whole),
        "A subset, with the slower methods:",
        display.scores(subset),
        "PSNR quoted from the paper, on its own cases. MLP and FCN are not implemented here.",
        display.markdown(["set", *published], zip(sets, *published.values())),
    )
    display.plot_scores(run, name, whole)


def comparison(run: Run, name: str, title: str, set_name: str, methods: Sequence[str], most: int) -> None:
    """A figure that shows the first case of a set through several methods, with their scores on `most` cases."""
    rows = measure(run, name, {set_name: most}, methods, restore_and_score)
    display.write_page(run, name, f"# {title}", display.scores(rows))
    case = run.cases(set_name)[0]()
    results = {method: CONTENDERS[method](case, noise_type(set_name)) for method in methods}
    pictures = [(f"{method} ({psnr(image, case.sharp):.2f})", image) for method, image in results.items()]
    pictures.append(("truth", case.sharp))
    display.gallery(run, name, [dict(pictures[start : start + 4]) for start in range(0, len(pictures), 4)])


@jax.jit
def _latents(params: cascade.CascadeParams, canvas: Canvas) -> jax.Array:
    first = cascade.start(canvas)
    return jax.numpy.concatenate([first[None], cascade.run_stages(cascade.stage, params, canvas, first)[1]])


def stage_by_stage(params: cascade.CascadeParams, case: Case) -> tuple[Canvas, np.ndarray, tuple[slice, ...]]:
    """A grey case's canvas, l_0 ... l_T on it, and where the photograph lies."""
    canvas = make_canvas(case.blurred, case.kernel.astype(np.float32), noise_level(case.blurred))
    return canvas, np.asarray(_latents(params, canvas))[:, 0], placement(case.blurred.shape, canvas.mask.shape)
