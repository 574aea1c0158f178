"""The methods that the experiments compare. To add one, add a function of (case, noise type) to `CONTENDERS`."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import hqdeblur
from experiments.support.datasets import Case
from hqdeblur.core.canvas import Canvas, Solution
from hqdeblur.methods import METHODS
from hqdeblur.solvers import cascade, epll

type Contender = Callable[[Case, str], np.ndarray]

WEIGHTS = Path(__file__).parents[1] / "weights"
NOISE_TYPES = {"camera": "saturation", "cho": "saturation", "levin": "gaussian", "set": "gaussian"}


def noise_type(set_name: str) -> str:
    """Which of the five trained noise types suits a set."""
    family = set_name.rstrip("0123456789-")
    return NOISE_TYPES.get(family, family)


@functools.cache
def trained(name: str) -> Any:
    """Parameters that only the experiments use."""
    return (
        hqdeblur.default_params("csf")
        if name == "csf-gaussian"
        else hqdeblur.load_params(WEIGHTS / f"{name}.safetensors")
    )


def _by_name(method: str) -> Contender:
    return lambda case, noise: hqdeblur.deblur(case.blurred, case.kernel, method=method.format(noise=noise)).image


def _by_params(name: str) -> Contender:
    return lambda case, noise: (
        hqdeblur.deblur(case.blurred, case.kernel, params=trained(name.format(noise=noise))).image
    )


def _cascade_with_epll(params: tuple[cascade.CascadeParams, epll.EPLLParams], canvas: Canvas) -> Solution:
    return cascade.solve(params[0], canvas, epll.prior_step(params[1]))


def _extension(case: Case, noise: str) -> np.ndarray:
    params = hqdeblur.default_params(f"cascade-{noise}"), hqdeblur.default_params("epll")
    return hqdeblur.deblur(case.blurred, case.kernel, method=_cascade_with_epll, params=params).image


CONTENDERS: dict[str, Contender] = {
    "input": lambda case, noise: case.blurred,
    **{method: _by_name(method) for method in METHODS},
    "csf": _by_params("csf-{noise}"),  # retrained for each noise type, as in the paper
    "cascade": _by_name("cascade-{noise}"),
    "cascade, no filters": _by_params("cascade-impulse-no-filters"),
    "cascade, shared stages": _by_params("cascade-impulse-shared"),
    "cascade, Algorithm 1 alone": _by_params("cascade-impulse-greedy"),
    "cascade with epll": _extension,
}
