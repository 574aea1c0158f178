"""What the trainers share: how they report, and the optimiser for networks."""

from collections.abc import Callable
from typing import Any

import jax
import optax

type Report = Callable[[str, int, int, float], None]  # the phase, steps done, their total, and a score

NOT_LAYERS = (".stages", "['knobs']")  # matrices that are tables of numbers, and are not to be orthogonalised


def falling(highest: float, steps: int) -> optax.Schedule:
    """A learning rate that warms up, and then falls linearly to almost nothing."""
    warm = max(1, min(200, steps // 20))
    return lambda step: highest * jax.numpy.minimum((step + 1) / warm, 1) * (1 - 0.98 * step / steps)


def muon(learning_rate: float, steps: int) -> optax.GradientTransformation:
    """Muon on the layers, or on each of a stack of them, and Adam on the rest, at a `falling` rate."""
    rate = falling(learning_rate, steps)

    def labels(params: Any) -> Any:
        def label(path: Any, leaf: Any) -> str:
            return "layer" if leaf.ndim >= 2 and not jax.tree_util.keystr(path).endswith(NOT_LAYERS) else "other"

        return jax.tree.map_with_path(label, params)

    def last_two(layers: Any) -> Any:
        return jax.tree.map(lambda leaf: optax.contrib.MuonDimensionNumbers(leaf.ndim - 2, leaf.ndim - 1), layers)

    parts = {
        "layer": optax.contrib.muon(rate, weight_decay=0.01, muon_weight_dimension_numbers=last_two),
        "other": optax.adam(lambda i: 0.3 * rate(i), b2=0.99),
    }
    return optax.partition(parts, labels)
