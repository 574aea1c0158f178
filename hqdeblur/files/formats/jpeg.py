"""JPEG, through Pillow."""

import io
import struct
from pathlib import Path

import numpy as np
from PIL import Image, JpegImagePlugin

from hqdeblur.files.colour import from_cmyk
from hqdeblur.files.errors import Refused
from hqdeblur.files.exif import JPEG_PREFIX
from hqdeblur.files.picture import Metadata, Picture, SizeCheck

QUALITY = 95
MP_ENTRIES = 0xB002  # the list of the images in a multi-picture file (CIPA DC-007)
PHOTOSHOP_THUMBNAIL = b"8BIM\x04\x0c\0\0"  # the start of that record, among the IPTC captions and clipping paths


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """The main image. Phones append previews, gain maps and depth maps, which are not frames."""
    # Image.open would apply Pillow's own limit on pixels, which is a global setting and lower than ours.
    with path.open("rb") as file, JpegImagePlugin.jpeg_factory(file) as image:
        check_size(*image.size)
        kinds = [entry["Attribute"]["MPType"] for entry in (image._getmp() or {}).get(MP_ENTRIES, [])]
        if len(kinds) > 1 and any(kind.startswith("Multi-Frame") for kind in kinds):
            raise Refused(f"holds {len(kinds)} frames; save the one to deblur as a file of its own")
        pixels = np.array(image)

    info, notes = image.info, []
    if any(not kind.startswith("Large Thumbnail") for kind in kinds[1:]):
        notes.append("the extra images in the file (an HDR gain map, a depth map or the like) are not carried over")
    if any(mark in info.get("xmp", b"") for mark in (b'MotionPhoto="1"', b'MicroVideo="1"')):
        notes.append("the video of this motion photo is not carried over")
    iptc = [_without_thumbnail(data) for name, data in image.applist if name == "APP13"]
    native = {"comment": info.get("comment"), "iptc": iptc}
    dpi = info["dpi"] if info.get("jfif_unit") in (1, 2) else None  # otherwise Pillow makes one up
    metadata = Metadata(info.get("exif"), info.get("icc_profile"), info.get("xmp"), dpi, native=native)
    picture = Picture(pixels, metadata=metadata, notes=tuple(notes))
    return from_cmyk(picture) if image.mode == "CMYK" else picture


def encode(picture: Picture) -> bytes:
    """At quality 95, without chroma subsampling."""
    metadata, file = picture.metadata, io.BytesIO()
    iptc = metadata.native.get("iptc", [])
    Image.fromarray(picture.pixels).save(
        file,
        "JPEG",
        quality=QUALITY,
        subsampling="4:4:4",
        exif=JPEG_PREFIX + metadata.exif if metadata.exif else b"",
        icc_profile=metadata.icc,
        xmp=metadata.xmp,
        dpi=metadata.dpi or (0, 0),
        comment=metadata.native.get("comment"),
        extra=b"".join(b"\xff\xed" + struct.pack(">H", len(data) + 2) + data for data in iptc),
    )
    return file.getvalue()


def _without_thumbnail(records: bytes) -> bytes:
    before, found, rest = records.partition(PHOTOSHOP_THUMBNAIL)
    length = 4 + int.from_bytes(rest[:4])
    return before + rest[length + length % 2 :] if found and length <= len(rest) else records
