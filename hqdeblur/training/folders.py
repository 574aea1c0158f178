"""Reads training data from folders."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hqdeblur import checks
from hqdeblur.core.arrays import to_unit
from hqdeblur.files.formats import KERNEL_SUFFIXES, SUFFIXES
from hqdeblur.files.images import read_image
from hqdeblur.files.kernels import read_kernel

LARGEST = 1024  # only the middle of a larger image is kept, so that a folder of them fits in memory
LUMA = np.array([0.299, 0.587, 0.114], np.float32)


def _files(folder: Path, suffixes: frozenset[str] = SUFFIXES) -> list[Path]:
    found = [path for path in sorted(folder.iterdir()) if path.suffix.lower() in suffixes and path.name[0] != "."]
    if not found:
        raise ValueError(f"{folder} holds no files to train on")
    return found


def _middle(path: Path) -> tuple[np.ndarray, tuple[int, ...]]:
    pixels = read_image(path).pixels
    top, left = (max(0, (side - LARGEST) // 2) for side in pixels.shape[:2])
    part = np.atleast_3d(to_unit(pixels[top : top + LARGEST, left : left + LARGEST]))
    if not np.isfinite(part).all() or checks.wrong_scale(part):
        raise ValueError(f"{path} must hold finite values on the scale 0..1 to be trained on")
    return np.broadcast_to(part, (*part.shape[:2], 3)), pixels.shape[:2]


def colour_scenes(folders: Sequence[str]) -> list[np.ndarray]:
    """Every image in the folders, as 8-bit RGB."""
    images = (_middle(path)[0] for folder in folders for path in _files(Path(folder)))
    return [np.round(255 * image.clip(0, 1)).astype(np.uint8) for image in images]


def grey_scenes(folders: Sequence[str]) -> list[np.ndarray]:
    """Every image in the folders, as grey floats."""
    return [_middle(path)[0] @ LUMA for folder in folders for path in _files(Path(folder))]


def triples(folder: str) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Grey (blurred, kernel, sharp) from the files of equal stem in the subfolders of those names."""
    root, found = Path(folder), []
    kernels = {path.stem: path for path in _files(root / "kernel", SUFFIXES | frozenset(KERNEL_SUFFIXES))}
    truths = {path.stem: path for path in _files(root / "sharp")}
    for path in _files(root / "blurred"):
        if path.stem not in kernels or path.stem not in truths:
            raise ValueError(f"{path} needs a file of the same stem in both {root / 'kernel'} and {root / 'sharp'}")
        (blurred, shape), (sharp, true_shape) = _middle(path), _middle(truths[path.stem])
        if shape != true_shape:
            raise ValueError(f"{path} has the shape {shape}, but {truths[path.stem]} has {true_shape}")
        kernel = checks.check_kernel(read_kernel(kernels[path.stem]))
        checks.check_fits(blurred, kernel)
        found.append((blurred @ LUMA, kernel, sharp @ LUMA))
    return found
