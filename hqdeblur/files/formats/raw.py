"""Camera raw files, through the optional rawpy (LibRaw). They are read, never written."""

import re
from fractions import Fraction
from pathlib import Path
from typing import Any

from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from hqdeblur.files import exif
from hqdeblur.files.colour import srgb_profile
from hqdeblur.files.directories import ASCII, EMPTY_BLOCK, LONG, RATIONAL, SHORT, Entry, append_directory, entry
from hqdeblur.files.errors import import_extra
from hqdeblur.files.picture import Metadata, Picture, SizeCheck, split_alpha

# TIFF, and the variants of Olympus and Panasonic, which keep EXIF data in the same way.
TIFF_LIKE = rb"II[*U]\x00|MM\x00\*|IIR[OS]|MMOR"


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """Develop to 16-bit linear light, with the camera's white balance and orientation, and no change of exposure."""
    rawpy = import_extra("rawpy", "raw", "camera raw files")
    with rawpy.RawPy() as raw:
        raw.open_file(str(path))
        check_size(raw.sizes.width, raw.sizes.height)
        raw.unpack()
        pixels = raw.postprocess(gamma=(1, 1), output_bps=16, no_auto_bright=True, use_camera_wb=True)
        data = path.read_bytes()
        block = (
            exif.extract(data, exif.descriptive_entries(data))
            if re.match(TIFF_LIKE, data)
            else exposure_exif(raw.other)
        )
    pixels, _ = split_alpha(pixels)
    return Picture(pixels, metadata=Metadata(block, srgb_profile() if pixels.ndim == 3 else None, linear=True))


def exposure_exif(shot: Any) -> bytes:
    """An EXIF block of the settings that LibRaw reports, for files whose own EXIF data is in a maker's container."""
    block = bytearray(EMPTY_BLOCK)
    settings = {Tag.ExposureTime: shot.shutter_speed, Tag.FNumber: shot.aperture, Tag.FocalLength: shot.focal_length}
    camera: dict[int, Entry] = {
        tag: entry(block, RATIONAL, Fraction(value).limit_denominator(100_000).as_integer_ratio())
        for tag, value in settings.items()
        if value > 0
    }
    if shot.iso_speed > 0:
        camera[Tag.ISOSpeedRatings] = entry(block, SHORT, [min(round(shot.iso_speed), 65535)])
    if shot.timestamp.year > 1970:
        camera[Tag.DateTimeOriginal] = entry(block, ASCII, f"{shot.timestamp:%Y:%m:%d %H:%M:%S}\0".encode())
    append_directory(block, {IFD.Exif: entry(block, LONG, [append_directory(block, camera)])})
    return bytes(block)
