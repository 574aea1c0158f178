"""The largest inputs that are accepted. The command reads them before it imports JAX."""

import numbers
from typing import Any

MAX_PIXELS = 160_000_000
MAX_KERNEL = 511  # pixels a side
MAX_ESTIMATE = 255  # the same, for a kernel that is estimated
MAX_GAMMA = 3  # cameras use about 2.2


def check_gamma(gamma: Any) -> float | None:
    """The gamma as a float. It cannot be traced."""
    if gamma is not None and not (isinstance(gamma, numbers.Real) and 1 <= float(gamma) <= MAX_GAMMA):
        raise ValueError(f"gamma must be a plain number from 1 to {MAX_GAMMA}, not {gamma}")
    return None if gamma is None else float(gamma)
