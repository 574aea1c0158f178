"""A trainer's whole state on disk, so that a killed run resumes where it was."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np
import safetensors
import safetensors.numpy

from hqdeblur.files.atomic import write_whole


class Checkpoint(NamedTuple):
    """Where the state is kept (None for nowhere), and the `fingerprint` of the run that it belongs to."""

    path: Path | None
    run: str


def fingerprint(settings: Any, arrays: Any) -> str:
    """Tells one run from another by its settings and a pytree of arrays, such as its start and its first examples."""
    digest = hashlib.sha256(repr(settings).encode())
    for leaf in jax.tree.leaves(arrays):
        digest.update(np.asarray(leaf).tobytes())
    return digest.hexdigest()


def save(checkpoint: Checkpoint, done: int, state: Any) -> None:
    """Replaces the checkpoint with the pytree `state`, as it is after `done` steps."""
    if checkpoint.path is not None:
        tensors = {str(i): np.array(leaf, order="C") for i, leaf in enumerate(jax.tree.leaves(state))}
        data = safetensors.numpy.save(tensors, {"run": checkpoint.run, "done": str(done)})
        write_whole(checkpoint.path, data, overwrite=True)


def restore(checkpoint: Checkpoint, state: Any) -> tuple[int, Any]:
    """The steps done and the saved state, or 0 and `state` if there is no checkpoint yet."""
    if checkpoint.path is None or not checkpoint.path.exists():
        return 0, state
    try:
        with safetensors.safe_open(checkpoint.path, "numpy") as file:
            metadata, (leaves, tree) = file.metadata() or {}, jax.tree.flatten(state)
            if metadata.get("run") != checkpoint.run:
                raise ValueError(
                    f"{checkpoint.path} is from a run with other settings or data: delete it to start over"
                )
            return int(metadata["done"]), jax.tree.unflatten(
                tree, [file.get_tensor(str(i)) for i in range(len(leaves))]
            )
    except safetensors.SafetensorError as error:
        raise ValueError(f"{checkpoint.path} is damaged ({error}): delete it to start over") from None
