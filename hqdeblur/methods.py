"""The methods that `deblur` knows by name."""

from typing import Any, NamedTuple

import jax
import numpy as np

from hqdeblur.core.canvas import Canvas, Solver
from hqdeblur.files.params import kind_of
from hqdeblur.solvers import cascade, csf, em, epll, learned, richardson_lucy, total_variation
from hqdeblur.weights import shipped


class Method(NamedTuple):
    """A solver and its default parameters: a pytree, or the name of a shipped file."""

    solve: Solver
    params: Any


CASCADE_NOISES = ("gaussian", "impulse", "mixed", "poisson", "saturation")
# Parameters that come without a method go to the first method that takes their type.
METHODS = {
    "learned": Method(learned.solve, "learned"),
    "fast": Method(learned.solve_fast, "learned"),
    **{f"cascade-{noise}": Method(cascade.solve, f"cascade-{noise}") for noise in CASCADE_NOISES},
    "em": Method(em.solve, em.EMParams()),
    "tv-l2": Method(total_variation.solve_l2, total_variation.L2),
    "tv-l1": Method(total_variation.solve_l1, total_variation.L1),
    "lorentzian": Method(total_variation.solve_lorentzian, total_variation.LORENTZIAN),
    "richardson-lucy": Method(richardson_lucy.solve, richardson_lucy.RLParams()),
    "whyte": Method(richardson_lucy.solve_whyte, richardson_lucy.RLParams()),
    "epll": Method(epll.solve, "epll"),
    "csf": Method(csf.solve, "csf-gaussian"),
}


def default_params(method: str = "learned") -> Any:
    """The pytree that `method` uses when `deblur` is given no `params`."""
    if method not in METHODS:
        raise ValueError(f"there is no method {method!r}: choose from {', '.join(METHODS)}")
    params = METHODS[method].params
    return shipped(params) if isinstance(params, str) else params


def _check_shapes(solve: Solver, params: Any) -> None:
    """Traces the solver on a small canvas, to turn arrays that do not fit together into one clear error."""
    plane = np.zeros((32, 32), np.float32)
    try:
        jax.eval_shape(solve, params, Canvas(plane[None], plane, np.zeros((32, 17), np.complex64), np.float32(1)))
    except (TypeError, ValueError, LookupError) as error:
        raise ValueError(f"the arrays in params do not fit the method: {str(error).splitlines()[0]}") from error


def lookup(method: str | Solver | None = None, params: Any = None) -> Method:
    """The solver and parameters that `deblur(method=method, params=params)` runs."""
    if callable(method):
        return Method(method, params)
    if params is None:
        method = method or "learned"
        params = default_params(method)
        return Method(METHODS[method].solve, params)
    given = kind_of(params) or type(params).__name__
    method = method or next((name for name in METHODS if type(default_params(name)) is type(params)), None)
    if method is None or type(default_params(method)) is not type(params):
        taker = "any method" if method is None else f"the method {method!r}"
        raise ValueError(f"{given!r} parameters do not match {taker}; load_params reads a parameter file")
    _check_shapes(METHODS[method].solve, params)
    return Method(METHODS[method].solve, params)
