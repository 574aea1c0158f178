"""A kernel among the variables of a NumPy or MATLAB file."""

import math
import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np
import scipy.io

from hqdeblur.files.errors import Refused, import_extra
from hqdeblur.files.picture import SizeCheck

USUAL_NAMES = ("kernel", "psf", "k")
NOT_NUMBERS = ("cell", "struct", "char", "object", "function", "sparse")
Shape = tuple[int, ...]


def read_npy(path: Path, check_size: SizeCheck) -> np.ndarray:
    """The array of a .npy file."""
    array = np.lib.format.open_memmap(path, mode="r")
    _check_shape(array.shape, check_size)
    return np.array(array)


def read_npz(path: Path, name: str | None, check_size: SizeCheck) -> np.ndarray:
    """The kernel in a .npz file."""
    with zipfile.ZipFile(path) as archive:
        shapes = {member.removesuffix(".npy"): _stored_shape(archive, member) for member in archive.namelist()}
        with archive.open(_choose(path, shapes, name, check_size) + ".npy") as file:
            return np.lib.format.read_array(file)


def read_mat(path: Path, name: str | None, check_size: SizeCheck) -> np.ndarray:
    """The kernel in a MATLAB file of any version."""
    with path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] < 2:
            shapes = {key: shape for key, shape, kind in scipy.io.whosmat(file) if kind not in NOT_NUMBERS}
            name = _choose(path, shapes, name, check_size)
            return np.asarray(scipy.io.loadmat(file, variable_names=[name])[name])

    h5py = import_extra("h5py", "matlab", "MATLAB 7.3 files")
    with h5py.File(path) as hdf:  # MATLAB stores columns first, so HDF5 sees every matrix transposed
        shapes = {
            key: value.shape[::-1]
            for key, value in hdf.items()
            if isinstance(value, h5py.Dataset)
            and np.bytes_(value.attrs.get("MATLAB_class", "")).decode() not in NOT_NUMBERS
        }
        return np.asarray(hdf[_choose(path, shapes, name, check_size)]).T


def _stored_shape(archive: zipfile.ZipFile, member: str) -> Shape:
    with archive.open(member) as file:
        first = np.lib.format.read_magic(file) == (1, 0)
        return (np.lib.format.read_array_header_1_0 if first else np.lib.format.read_array_header_2_0)(file)[0]


def _choose(path: Path, shapes: Mapping[str, Shape], name: str | None, check_size: SizeCheck) -> str:
    """The variable that was asked for, or the only matrix, or the one with a usual name."""
    matrices = [key for key, shape in shapes.items() if len(shape) == 2 and math.prod(shape) > 1] or list(shapes)
    if not matrices:
        raise Refused("holds no matrix of numbers outside a cell or a struct")
    if name is None:
        likely = matrices if len(matrices) == 1 else [key for key in matrices if key.lower() in USUAL_NAMES]
        name = likely[0] if len(likely) == 1 else None
    if name is None or name not in shapes:
        raise Refused(f"holds {', '.join(matrices)}; name the kernel, as in {path.name}:{matrices[0]}")
    _check_shape(shapes[name], check_size)
    return name


def _check_shape(shape: Shape, check_size: SizeCheck) -> None:
    if len(shape) not in (1, 2) and shape[2:] != (1,):
        raise Refused(f"holds an array of shape {shape}, but a kernel has two dimensions")
    height, width = (1, *shape) if len(shape) == 1 else shape[:2]
    check_size(width, height)
