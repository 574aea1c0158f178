"""Removes camera shake from photographs, in pure JAX.

Each name is imported on first use, so that `hqdeblur --help` does not wait for JAX.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hqdeblur.api import deblur as deblur
    from hqdeblur.api import estimate_kernel as estimate_kernel
    from hqdeblur.blind.pyramid import fit_kernel as fit_kernel
    from hqdeblur.core.operators import blur as blur
    from hqdeblur.files.images import read_image as read_image
    from hqdeblur.files.images import write_image as write_image
    from hqdeblur.files.kernels import read_kernel as read_kernel
    from hqdeblur.files.kernels import write_kernel as write_kernel
    from hqdeblur.files.params import load_params as load_params
    from hqdeblur.files.params import save_params as save_params
    from hqdeblur.kernels import stack_kernels as stack_kernels
    from hqdeblur.methods import default_params as default_params
    from hqdeblur.result import Restored as Restored
    from hqdeblur.result import Status as Status

_HOMES = {
    "Restored": "result",
    "Status": "result",
    "blur": "core.operators",
    "deblur": "api",
    "default_params": "methods",
    "estimate_kernel": "api",
    "fit_kernel": "blind.pyramid",
    "load_params": "files.params",
    "read_image": "files.images",
    "read_kernel": "files.kernels",
    "save_params": "files.params",
    "stack_kernels": "kernels",
    "write_image": "files.images",
    "write_kernel": "files.kernels",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'hqdeblur' has no attribute {name!r}")
    return getattr(importlib.import_module(f"hqdeblur.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
