"""Kernels on disk, and kernels that are described in a few words."""

import io
import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.io
from numpy.typing import ArrayLike

from hqdeblur import kernels
from hqdeblur.checks import check_kernel
from hqdeblur.files import kernel_arrays
from hqdeblur.files.atomic import write_whole
from hqdeblur.files.errors import Refused, reading
from hqdeblur.files.formats import PNG, SUFFIXES, TIFF, kernel_suffix
from hqdeblur.files.images import decode_image, encode_image
from hqdeblur.files.kernel_text import format_table, parse_table
from hqdeblur.files.picture import Picture, convert
from hqdeblur.limits import MAX_KERNEL

SHAPES: dict[str, Callable[..., np.ndarray]] = {
    "line": kernels.line,
    "disc": kernels.disc,
    "disk": kernels.disc,
    "gaussian": kernels.gaussian,
}
SHAPE_USAGE = "line:LENGTH,ANGLE, disc:RADIUS or gaussian:SIGMA"
LONGEST_TEXT = 64 * MAX_KERNEL**2  # bytes: 32 characters a number, in UTF-16
COLOURFUL = 0.25  # of the peak: channels of a grey kernel differ by less even in a JPEG, those of a plot by more


def read_kernel(source: str | os.PathLike[str]) -> np.ndarray:
    """A float32 kernel that sums to 1, from a file or a description.

    Args:
        source: an image, a .npy, .npz or .mat file (`file.mat:name` picks a variable), a text file of numbers, or
            one of `line:LENGTH,ANGLE`, `disc:RADIUS` and `gaussian:SIGMA`, in pixels and degrees.

    >>> read_kernel("line:3,90")[:, 1]
    array([0.33333334, 0.33333334, 0.33333334], dtype=float32)
    """
    text = os.fspath(source)
    described = re.fullmatch(r"([a-z]{2,})(?::([^/\\]*))?", text, re.I)
    if described and not os.path.exists(text) and (described[2] is not None or described[1].lower() in SHAPES):
        kernel = _generate(text, described[1].lower(), described[2] or "")
    elif variable := re.fullmatch(r"(.+\.(?:mat|npz)):(\w+)", text, re.I):
        kernel = _load(Path(variable[1]), variable[2])
    else:
        kernel = _load(Path(text), None)
    try:
        return np.asarray(check_kernel(kernel))
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from None


def write_kernel(path: str | os.PathLike[str], kernel: ArrayLike, *, overwrite: bool = False) -> None:
    """Write a kernel, scaled to sum to 1, as a plain .npy, .tif, .txt, .csv or .mat file, or as a .png.

    A .png has 16 bits, a white peak and no negative entries. The others hold the float32 values exactly.

    Raises:
        FileExistsError: if `path` exists and `overwrite` is false.
    """
    path = Path(path)
    write_whole(path, encode_kernel(kernel_suffix(path), np.asarray(check_kernel(kernel))), overwrite=overwrite)


def encode_kernel(suffix: str, kernel: np.ndarray) -> bytes:
    """The file of a float32 kernel."""
    if suffix in (".txt", ".csv"):
        return format_table(kernel, "," if suffix == ".csv" else " ")
    if suffix in TIFF.suffixes:
        return encode_image(TIFF, kernel, Picture(kernel))
    if suffix in PNG.suffixes:
        return encode_image(PNG, kernel / kernel.max(), Picture(kernel))
    file = io.BytesIO()
    if suffix == ".mat":
        scipy.io.savemat(file, {"kernel": kernel})
    else:
        np.save(file, kernel)
    return file.getvalue()


def _generate(text: str, shape: str, arguments: str) -> np.ndarray:
    try:
        numbers = [float(number) for number in arguments.split(",")]
    except ValueError:
        numbers = []
    if shape not in SHAPES or not 1 <= len(numbers) <= (2 if shape == "line" else 1):
        raise ValueError(f"{text}: a kernel is a file, {SHAPE_USAGE}")
    try:
        return SHAPES[shape](*numbers)
    except ValueError as error:
        raise ValueError(f"{text}: {error}") from None


def _load(path: Path, name: str | None) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix in SUFFIXES:
        picture = decode_image(path, _check_size)
        with reading(path, "kernel"):
            return _light(picture)

    with path.open("rb") as file, reading(path, "kernel"):
        if suffix == ".npy":
            array = kernel_arrays.read_npy(path, _check_size)
        elif suffix == ".npz":
            array = kernel_arrays.read_npz(path, name, _check_size)
        elif suffix == ".mat":
            array = kernel_arrays.read_mat(path, name, _check_size)
        else:
            data = file.read(LONGEST_TEXT + 1)
            if len(data) > LONGEST_TEXT:
                raise Refused(f"is too long to be a kernel of at most {MAX_KERNEL} px a side")
            array = parse_table(data)
    return np.atleast_2d(array.reshape(array.shape[:2]))


def _light(picture: Picture) -> np.ndarray:
    """The kernel that a picture shows as light on black."""
    channels = np.atleast_3d(convert(picture.pixels, np.float32))
    if picture.alpha is not None:
        channels = channels * convert(picture.alpha, np.float32)[..., None]
    if np.ptp(channels, axis=2).max() > COLOURFUL * np.abs(channels).max():
        raise Refused("is in colour, like a plot; save the kernel as a grey picture, or as numbers")
    light = channels.mean(2, dtype=np.float64)
    rim = np.concatenate([light[0], light[-1], light[:, 0], light[:, -1]])
    if min(light.shape) > 2 and light.min() < light.max() / 2 and np.median(rim) > 0.9 * light.max():
        raise Refused("is dark on a light ground; a kernel must be light on black, so invert it")
    return light


def _check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_KERNEL:
        raise Refused(f"is {width} x {height} px, past the limit of {MAX_KERNEL} px a side for a kernel")
