"""The loop that solvers and estimators iterate with."""

from collections.abc import Callable
from typing import Any

import jax


def lean_scan[Carry, Output](
    step: Callable[[Carry, Any], tuple[Carry, Output]], start: Carry, inputs: Any = None, length: int | None = None
) -> tuple[Carry, Output]:
    """`jax.lax.scan`, whose gradient keeps only each step's carry and computes the rest again.

    A step makes dozens of arrays of the image's size. Kept for every step, they would fill any memory.
    """
    return jax.lax.scan(jax.checkpoint(step, prevent_cse=False), start, inputs, length)
