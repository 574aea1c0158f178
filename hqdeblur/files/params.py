"""Trained parameters on disk, as safetensors. Loading never unpickles.

Parameters are a NamedTuple whose fields are arrays, or dictionaries of arrays. A file has one tensor for each array,
named `field` or `field.key`, and three entries of metadata: `hqdeblur_format`, `kind` and `sha256`.
"""

import hashlib
import os
import pkgutil
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from hqdeblur.files.atomic import write_whole

FORMAT = 1
# The names on the left are stored in users' files, and never change.
KINDS = {
    "learned": "hqdeblur.solvers.learned:LearnedParams",
    "cascade": "hqdeblur.solvers.cascade:CascadeParams",
    "csf": "hqdeblur.solvers.csf:CSFParams",
    "em": "hqdeblur.solvers.em:EMParams",
    "epll": "hqdeblur.solvers.epll:EPLLParams",
    "richardson-lucy": "hqdeblur.solvers.richardson_lucy:RLParams",
    "total-variation": "hqdeblur.solvers.total_variation:TVParams",
    "estimator": "hqdeblur.blind.learned:EstimatorParams",
    "judge": "hqdeblur.blind.judge:JudgeParams",
    "focus": "hqdeblur.blind.focus:FocusParams",
}


def kind_of(params: Any) -> str | None:
    """The name under which parameters of this type are stored, or None for a type that is not hqdeblur's."""
    where = f"{type(params).__module__}:{type(params).__name__}"
    return next((kind for kind, home in KINDS.items() if home == where), None)


def _checksum(tensors: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype.str} {tensor.shape}".encode() + tensor.tobytes())
    return digest.hexdigest()


def save_params(path: str | os.PathLike[str], params: Any, *, overwrite: bool = False) -> None:
    """Stores a method's parameters, whole or not at all. An existing file is replaced only with `overwrite`."""
    kind = kind_of(params)
    if kind is None:
        raise ValueError(f"a {type(params).__name__} is not the parameters of a method; save_params(path, params)")
    tensors: dict[str, np.ndarray] = {}
    for field, value in params._asdict().items():
        named = {f"{field}.{key}": part for key, part in value.items()} if isinstance(value, dict) else {field: value}
        tensors |= {name: np.array(part, np.float32, order="C") for name, part in named.items()}
    if not all(np.isfinite(tensor).all() for tensor in tensors.values()):
        raise ValueError("the parameters hold NaN or infinite values")
    metadata = {"hqdeblur_format": str(FORMAT), "kind": kind, "sha256": _checksum(tensors)}
    write_whole(path, safetensors.numpy.save(tensors, metadata), overwrite=overwrite)


def load_params(path: str | os.PathLike[str]) -> Any:
    """The parameters that `save_params` stored, as a pytree of NumPy arrays.

    Raises:
        ValueError: if the file is damaged, is not a parameter file, or comes from a newer release.
    """
    with open(path, "rb"):  # for the usual errors on a missing file or a folder
        pass
    try:
        with safetensors.safe_open(path, "numpy") as file:
            metadata, names = file.metadata() or {}, file.keys()
            tensors = {name: file.get_tensor(name) for name in names}
    except (safetensors.SafetensorError, TypeError) as error:
        raise ValueError(f"{path} is damaged, or is not a parameter file: {error}") from None
    version, kind = metadata.get("hqdeblur_format", ""), metadata.get("kind")
    if not version.isdecimal():
        raise ValueError(f"{path} is not a parameter file of hqdeblur")
    if int(version) > FORMAT or kind not in KINDS:
        raise ValueError(f"{path} holds {kind!r} parameters in format {version}, newer than this release: upgrade")
    if metadata.get("sha256") != _checksum(tensors):
        raise ValueError(f"{path} is damaged: its checksum does not match")
    fields: dict[str, Any] = {}
    for name, tensor in tensors.items():
        field, _, key = name.partition(".")
        fields[field] = fields.get(field, {}) | {key: tensor} if key else tensor
    cls = pkgutil.resolve_name(KINDS[kind])
    if set(fields) != set(cls._fields):
        raise ValueError(f"{path} holds {sorted(fields)}, which does not match {kind!r} parameters")
    return cls(**fields)
