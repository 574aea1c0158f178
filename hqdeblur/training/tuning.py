"""Fits the few positive settings of a classical method, by gradient descent on their logarithms through the solver."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hqdeblur.methods import Method
from hqdeblur.training.examples import Example, Source, score
from hqdeblur.training.networks import Report, falling

TUNABLE = ("em", "tv-l2", "tv-l1", "lorentzian", "richardson-lucy", "whyte")
FIXED = ("prior",)  # a probability, which the paper gives


def tune(method: Method, source: Source, steps: int, learning_rate: float, report: Report) -> Any:
    """The method's parameters with its scalars tuned for PSNR, on one new example at each step."""
    logs = {k: jnp.log(np.float32(v)) for k, v in method.params._asdict().items() if np.ndim(v) == 0 and k not in FIXED}
    optimiser = optax.chain(
        optax.zero_nans(), optax.clip_by_global_norm(2.0), optax.adam(falling(learning_rate, steps))
    )

    def applied(logs: dict[str, Array]) -> Any:
        return method.params._replace(**jax.tree.map(jnp.exp, logs))

    @jax.jit
    def update(logs: dict[str, Array], moments: Any, example: Example) -> tuple[Any, Any, Array]:
        value, slope = jax.value_and_grad(
            lambda logs: -score(method.solve(applied(logs), example.canvas).latent, example)
        )(logs)
        change, moments = optimiser.update(slope, moments)
        return optax.apply_updates(logs, change), moments, -value

    moments, scores = optimiser.init(logs), []
    for step in range(steps):
        logs, moments, value = update(logs, moments, source(step))
        scores.append(float(value))
        report("settings", step + 1, steps, float(np.mean(scores[-50:])))
    return applied(logs)
