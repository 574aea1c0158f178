"""The shipped parameters. BUILD_NOTES.md says how each file was made."""

import functools
from pathlib import Path
from typing import Any

import jax

from hqdeblur.files.params import load_params


@functools.cache
def _load(name: str) -> Any:
    params = load_params(Path(__file__).with_name(f"{name}.safetensors"))
    for leaf in jax.tree.leaves(params):
        leaf.flags.writeable = False
    return params


def shipped(name: str) -> Any:
    """The parameters in `name`.safetensors, as read-only NumPy arrays in a pytree of the caller's own."""
    return jax.tree.map(lambda leaf: leaf, _load(name))
