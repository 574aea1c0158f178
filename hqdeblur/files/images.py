"""Photographs on disk: read with all that they carry, and written back with it."""

import os
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from hqdeblur.checks import check_image, check_layout
from hqdeblur.files import exif
from hqdeblur.files.atomic import write_whole
from hqdeblur.files.colour import srgb_curve
from hqdeblur.files.errors import PAST_THE_LIMIT, Refused, reading
from hqdeblur.files.formats import HEIC, TIFF, Format, format_for, format_of
from hqdeblur.files.picture import Picture, SizeCheck, convert, white
from hqdeblur.limits import MAX_PIXELS


def read_image(path: str | os.PathLike[str]) -> Picture:
    """Read a JPEG, PNG, TIFF, WebP, HEIC or camera raw file, upright and at its own depth.

    Pass the result's `pixels` and `mask` to `deblur`, and the result itself to `write_image` as `like`.

    Raises:
        OSError: if the file cannot be opened.
        ValueError: if it is damaged, too large, or holds several frames.
        ImportError: if its format needs an extra that is not installed.
    """
    return decode_image(Path(path), _check_size)


def write_image(
    path: str | os.PathLike[str], image: ArrayLike | Picture, *, like: Picture | None = None, overwrite: bool = False
) -> None:
    """Write `image`, whole or not at all, in the format that the suffix of `path` names.

    Args:
        path: ends in .jpg, .png, .tif, .webp or .heic.
        image: a `Picture`, or an array as `deblur` takes or returns it.
        like: the picture whose depth, alpha and metadata the file gets. Without it, floats get the format's
            greatest depth.
        overwrite: whether an existing file may be replaced.

    Warns of what the format cannot hold of `like`, or of the `Picture`.

    Raises:
        FileExistsError: if `path` exists and `overwrite` is false.
        ValueError: if the format cannot hold the picture's size, transparency or metadata.
    """
    path = Path(path)
    kind = format_for(path)
    pixels = np.asarray(check_layout(image) if kind is TIFF else check_image(image))
    pixels = pixels[..., 0] if pixels.shape[2:] == (1,) else pixels
    if like is None:
        depth = pixels.dtype if pixels.dtype.kind == "u" else _depth(kind, pixels.dtype)
        like = image if isinstance(image, Picture) else Picture(convert(pixels, depth))
    if pixels.shape != like.pixels.shape:
        raise ValueError(
            f"the image has shape {pixels.shape}, but `like` has {like.pixels.shape}; crop `like` to match"
        )
    for loss in check_output(path, like):
        warnings.warn(f"{path}: {loss}", stacklevel=2)
    write_whole(path, encode_image(kind, pixels, like), overwrite=overwrite)


def decode_image(path: Path, check_size: SizeCheck) -> Picture:
    """`read_image`, with the caller's own limit on size."""
    kind = format_of(path)
    with reading(path, kind.name):
        picture = exif.upright(kind.codec.decode(path, check_size), turned=kind.decoder_turns)
    return replace(picture, metadata=replace(picture.metadata, format=kind.name))


def check_output(path: Path, like: Picture) -> list[str]:
    """What a file at `path` would lose of a picture. It is quick, so that it can come before the deblurring.

    Raises:
        ValueError: if the format cannot hold the picture's size, transparency or metadata.
    """
    kind, dtype = format_for(path), like.pixels.dtype
    if max(like.pixels.shape[:2]) > kind.longest_side:
        raise ValueError(f"{path}: {kind.name} holds at most {kind.longest_side} px a side; write .png or .tif")
    if not kind.alpha and like.alpha is not None and (like.alpha < white(like.alpha.dtype)).any():
        raise ValueError(f"{path}: {kind.name} cannot hold the picture's transparency; write .png or .tif")
    corner = like.crop(0, 0, 16, 16)
    try:
        encode_image(kind, corner.pixels, corner)
    except (ValueError, RuntimeError, OSError) as error:
        raise ValueError(f"{path}: {kind.name} cannot hold this picture ({error}); write .png or .tif") from error

    losses = []
    if dtype.name not in kind.depths:
        held = (
            "floats, so values outside 0..1 are clipped" if dtype.kind == "f" else "16 bits, so the depth is cut to 8"
        )
        losses.append(f"{kind.name} cannot hold {held}; write .tif to keep them")
    elif dtype == np.uint16 and kind is HEIC and like.metadata.format != kind.name:
        losses.append("HEIC cannot hold 16 bits, so the depth is cut to 10; write .tif to keep them")
    if like.spare is not None and kind is not TIFF:
        losses.append(f"{kind.name} cannot hold the picture's extra channels; write .tif to keep them")
    if like.metadata.native_colour and like.metadata.format != kind.name:
        losses.append(f"colours will shift, as only {like.metadata.format} can state this picture's colour space")
    return losses


def encode_image(kind: Format, pixels: np.ndarray, like: Picture) -> bytes:
    """A file of `pixels`, with all else that the format can hold taken from `like`."""
    metadata, depth = like.metadata, _depth(kind, like.pixels.dtype)
    height, width = pixels.shape[:2]
    picture = Picture(
        pixels=displayable(pixels, like, depth),
        alpha=convert(like.alpha, depth) if kind.alpha and like.alpha is not None else None,
        spare=like.spare if kind is TIFF else None,
        metadata=replace(
            metadata,
            exif=exif.refreshed(metadata.exif, width, height) if metadata.exif else None,
            native=metadata.native if metadata.format == kind.name else {},
        ),
    )
    data: bytes = kind.codec.encode(picture)
    return data


def displayable(pixels: np.ndarray, like: Picture, depth: DTypeLike) -> np.ndarray:
    """Pixels on the scale of `like`, encoded as a file or a screen expects them."""
    return convert(pixels, depth, srgb_curve if like.metadata.linear else None)


def _depth(kind: Format, dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.name if dtype.name in kind.depths else "float32" if kind is TIFF else kind.depths[-1])


def _check_size(width: int, height: int) -> None:
    if width * height > MAX_PIXELS:
        raise Refused(f"is {width} x {height} px, {PAST_THE_LIMIT}")
