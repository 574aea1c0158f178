"""HEIC, through the optional pillow-heif."""

import io
from pathlib import Path
from types import ModuleType

import numpy as np

from hqdeblur.files.colour import unmultiplied
from hqdeblur.files.errors import Refused, import_extra
from hqdeblur.files.exif import JPEG_PREFIX
from hqdeblur.files.picture import Metadata, Picture, SizeCheck, split_alpha

QUALITY = 95
TILE = 512  # pixels, as phones write it, which also bounds the encoder's memory
KEPT = ("bit_depth", "nclx_profile", "content_light_level", "mastering_display_colour_volume")
# The code points (ITU-T H.273) that viewers show as sRGB; 2 is "unspecified".
SRGB_CODES = {"color_primaries": (1, 2), "transfer_characteristics": (1, 2, 6, 13)}


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """The one image of the file, which libheif turns upright. 10 and 12 bits are scaled to 16."""
    file = _library().open_heif(path, convert_hdr_to_8bit=False)
    check_size(*file.size)
    if len(file) > 1:
        raise Refused(f"holds {len(file)} images; save the one to deblur as a file of its own")
    pixels, alpha = split_alpha(np.array(file[0]))
    if alpha is not None and file.premultiplied_alpha:
        pixels = unmultiplied(pixels, alpha)

    info = file.info
    colour = info.get("nclx_profile")
    metadata = Metadata(
        exif=info["exif"],
        icc=info.get("icc_profile"),
        xmp=info.get("xmp"),
        native={key: info[key] for key in KEPT if key in info},
        native_colour=bool(colour) and any(colour[key] not in codes for key, codes in SRGB_CODES.items()),
    )
    extras = info["depth_images"] or any("alpha" not in name and "auxid:1" not in name for name in info.get("aux", ()))
    notes = ("the extra images in the file (an HDR gain map, a depth map or the like) are not carried over",)
    return Picture(pixels, alpha, metadata=metadata, notes=notes if extras else ())


def encode(picture: Picture) -> bytes:
    """At quality 95. Deep pixels get the depth of the HEIC that they came from, or else 10 bits."""
    metadata, samples, file = picture.metadata, picture.samples(), io.BytesIO()
    mode = ("L" if picture.pixels.ndim == 2 else "RGB") + ("" if picture.alpha is None else "A")
    _library().encode(
        mode + (";16" if samples.dtype == np.uint16 else ""),
        (samples.shape[1], samples.shape[0]),
        samples.tobytes(),
        file,
        quality=QUALITY,
        tile_size=TILE,
        exif=JPEG_PREFIX + metadata.exif if metadata.exif else None,
        icc_profile=metadata.icc,
        xmp=metadata.xmp,
        **metadata.native,
    )
    return file.getvalue()


def _library() -> ModuleType:
    return import_extra("pillow_heif", "heic", "HEIC files")
