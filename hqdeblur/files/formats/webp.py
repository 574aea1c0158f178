"""WebP, through Pillow."""

import io
from pathlib import Path

import numpy as np
from PIL import Image, WebPImagePlugin

from hqdeblur.files.errors import Refused
from hqdeblur.files.picture import Metadata, Picture, SizeCheck, split_alpha

EFFORT = 2  # of 6; more takes several times as long for a few percent


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """Any still WebP."""
    with path.open("rb") as file, WebPImagePlugin.WebPImageFile(file) as image:
        check_size(*image.size)
        if image.n_frames > 1:
            raise Refused("is animated; save the frame to deblur as a file of its own")
        metadata = Metadata(image.info.get("exif"), image.info.get("icc_profile"), image.info.get("xmp"))
        return Picture(*split_alpha(np.array(image)), metadata=metadata)


def encode(picture: Picture) -> bytes:
    """Lossless, because lossy WebP always halves the resolution of colour."""
    metadata, file = picture.metadata, io.BytesIO()
    Image.fromarray(picture.samples()).save(
        file,
        "WEBP",
        lossless=True,
        exact=True,
        method=EFFORT,
        exif=metadata.exif or b"",
        icc_profile=metadata.icc,
        xmp=metadata.xmp or b"",
    )
    return file.getvalue()
