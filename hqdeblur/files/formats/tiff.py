"""TIFF: read through tifffile, and written as a continuation of the EXIF block, which tifffile cannot carry."""

import math
import mmap
from collections.abc import Sequence
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PREDICTOR, RESUNIT, SAMPLEFORMAT

from hqdeblur.files import exif
from hqdeblur.files.colour import from_cmyk, unmultiplied
from hqdeblur.files.directories import (
    BYTE,
    EMPTY_BLOCK,
    LONG,
    RATIONAL,
    SHORT,
    UNDEFINED,
    append_directory,
    byte_order,
    entry,
    read_directory,
)
from hqdeblur.files.errors import Refused
from hqdeblur.files.formats import TIFF
from hqdeblur.files.picture import BAND_ROWS, Metadata, Picture, SizeCheck, convert, white

PHOTOSHOP_LAYERS = 37724
MOST_CHANNELS = 56  # Photoshop's limit
COLOUR_CHANNELS: dict[int, int] = {
    PHOTOMETRIC.MINISWHITE: 1,
    PHOTOMETRIC.MINISBLACK: 1,
    PHOTOMETRIC.RGB: 3,
    PHOTOMETRIC.PALETTE: 3,
    PHOTOMETRIC.YCBCR: 3,
    PHOTOMETRIC.SEPARATED: 4,
}
UNITS_IN_AN_INCH: dict[int, float] = {RESUNIT.INCH: 1.0, RESUNIT.CENTIMETER: 2.54}


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """The one full-size page. Thumbnails and the smaller levels of a pyramid do not count as pages."""
    with path.open("rb") as file, tifffile.TiffFile(file) as tiff:
        page = _only_page(tiff)
        check_size(page.imagewidth, page.imagelength)
        _check_page(page, tiff.filehandle.size)
        pixels, alpha, spare = _split(_samples(page), page)
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            metadata = _metadata(page, data)
        notes = ("the layers are flattened",) if PHOTOSHOP_LAYERS in page.tags else ()
    picture = Picture(pixels, alpha, spare, metadata, notes)
    return from_cmyk(picture) if page.photometric == PHOTOMETRIC.SEPARATED else picture


def encode(picture: Picture) -> bytes:
    """At the picture's depth, in strips compressed with Deflate."""
    metadata, dtype = picture.metadata, picture.pixels.dtype
    block = bytearray(metadata.exif or EMPTY_BLOCK)
    entries = exif.descriptive_entries(block) if metadata.exif else {}
    planes = [plane for plane in (picture.pixels, picture.alpha, picture.spare) if plane is not None]
    height, width = picture.pixels.shape[:2]
    floats = dtype.kind == "f"

    offsets, lengths = [], []
    for top in range(0, height, BAND_ROWS):
        strip = np.dstack([plane[top : top + BAND_ROWS] for plane in planes])
        if not floats:
            strip[:, 1:] -= strip[:, :-1].copy()  # the horizontal predictor
        offsets.append(len(block))
        block += imagecodecs.deflate_encode(strip.astype(dtype.newbyteorder(byte_order(block))).tobytes())
        lengths.append(len(block) - offsets[-1])

    channels = strip.shape[2]
    extras = [] if picture.alpha is None else [EXTRASAMPLE.UNASSALPHA]
    extras += [] if picture.spare is None else [EXTRASAMPLE.UNSPECIFIED] * picture.spare.shape[2]
    tags: dict[int, tuple[int, Sequence[int]]] = {
        Tag.ImageWidth: (LONG, [width]),
        Tag.ImageLength: (LONG, [height]),
        Tag.BitsPerSample: (SHORT, [8 * dtype.itemsize] * channels),
        Tag.SampleFormat: (SHORT, [SAMPLEFORMAT.IEEEFP if floats else SAMPLEFORMAT.UINT] * channels),
        Tag.SamplesPerPixel: (SHORT, [channels]),
        Tag.ExtraSamples: (SHORT, extras),
        Tag.PhotometricInterpretation: (SHORT, [PHOTOMETRIC.RGB if planes[0].ndim == 3 else PHOTOMETRIC.MINISBLACK]),
        Tag.PlanarConfiguration: (SHORT, [1]),
        Tag.Compression: (SHORT, [COMPRESSION.ADOBE_DEFLATE]),
        Tag.Predictor: (SHORT, [PREDICTOR.NONE if floats else PREDICTOR.HORIZONTAL]),
        Tag.RowsPerStrip: (LONG, [BAND_ROWS]),
        Tag.StripOffsets: (LONG, offsets),
        Tag.StripByteCounts: (LONG, lengths),
        Tag.InterColorProfile: (UNDEFINED, metadata.icc or b""),
        Tag.XMLPacket: (BYTE, metadata.xmp or b""),
        Tag.IPTCNAA: (UNDEFINED, metadata.native.get("iptc") or b""),
    }
    if metadata.dpi:
        tags[Tag.XResolution], tags[Tag.YResolution] = ((RATIONAL, [round(100 * dpi), 100]) for dpi in metadata.dpi)
        tags[Tag.ResolutionUnit] = (SHORT, [RESUNIT.INCH])
    append_directory(
        block, entries | {tag: entry(block, kind, values) for tag, (kind, values) in tags.items() if values}
    )
    return bytes(block)


def _only_page(tiff: tifffile.TiffFile) -> tifffile.TiffPage:
    if not tiff.pages:
        raise EOFError("it has no pages, and may be cut short")
    if tiff.is_dng:
        raise Refused("is a camera raw file; rename it to end in .dng")
    pages = [page for page in (page.aspage() for page in tiff.pages) if not page.is_reduced]
    if not pages:
        raise Refused("holds only a preview; if it is a camera raw file, give it back its own suffix")
    count = max(len(pages), pages[0].imagedepth, tiff.series[0].size // pages[0].size)
    if count > 1:
        raise Refused(f"holds {count} pages; save the one to deblur as a file of its own")
    return pages[0]


def _check_page(page: tifffile.TiffPage, file_size: int) -> None:
    """Refuse samples that have no plain meaning as light, and gaps that tifffile would fill with black."""
    jpeg = page.compression in (COMPRESSION.JPEG, COMPRESSION.OJPEG)  # whose decoder turns YCbCr into RGB
    if page.photometric not in COLOUR_CHANNELS or (page.photometric == PHOTOMETRIC.YCBCR and not jpeg):
        raise Refused(f"has the colour model {getattr(page.photometric, 'name', page.photometric)}; save it as RGB")
    if page.dtype is None or page.dtype.name not in ("bool", *TIFF.depths):
        raise Refused(f"has {page.dtype} samples; save it with unsigned 8 or 16 bits, or with floats")
    if page.samplesperpixel > (2 if COLOUR_CHANNELS[page.photometric] == 1 else MOST_CHANNELS):
        raise Refused(f"has {page.samplesperpixel} channels that are not colours; save it as grey or RGB")
    segments = list(zip(page.dataoffsets, page.databytecounts, strict=True))
    if len(segments) < math.prod(page.chunked) or not all(0 < at < at + size <= file_size for at, size in segments):
        raise EOFError("part of the picture is missing")


def _samples(page: tifffile.TiffPage) -> np.ndarray:
    """`(H, W, channels)`, filling the range of its type, with black at 0."""
    samples = page.asarray()
    samples = np.moveaxis(samples, 0, -1) if page.axes.startswith("S") else np.atleast_3d(samples)
    if page.photometric == PHOTOMETRIC.PALETTE:
        palette = _palette(page)
        colours = palette[samples[..., 0].astype(np.uint16)]
        return np.dstack([colours, convert(samples[..., 1:], palette.dtype)])
    if samples.dtype == bool:
        samples = samples.astype(np.uint8)
    if page.bitspersample != 8 * samples.itemsize and samples.dtype.kind == "u":
        gain = white(samples.dtype) / (2**page.bitspersample - 1)
        samples = convert(samples, samples.dtype, lambda band: gain * band)
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        samples[..., 0] = convert(samples[..., 0], samples.dtype, lambda band: 1 - band)
    return samples


def _palette(page: tifffile.TiffPage) -> np.ndarray:
    """`(N, 3)` colours. TIFF stores 16 bits of each, but most palettes are 8-bit values scaled by 256 or 257."""
    palette = np.asarray(page.colormap, np.uint16).T
    eight_bit = ((palette % 256 == 0) | (palette % 257 == 0)).all()
    return (palette >> 8).astype(np.uint8) if eight_bit else palette


def _split(samples: np.ndarray, page: tifffile.TiffPage) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """Colour, alpha and the other channels."""
    colours = COLOUR_CHANNELS[page.photometric]
    pixels, extra, alpha = samples[..., :colours] if colours > 1 else samples[..., 0], samples[..., colours:], None
    meaning = page.extrasamples[0] if page.extrasamples else EXTRASAMPLE.UNASSALPHA  # OpenCV leaves it unsaid
    if extra.size and meaning != EXTRASAMPLE.UNSPECIFIED:
        alpha, extra = extra[..., 0], extra[..., 1:]
        if meaning == EXTRASAMPLE.ASSOCALPHA:
            pixels = unmultiplied(pixels, alpha)
    return pixels, alpha, extra if extra.size else None


def _metadata(page: tifffile.TiffPage, data: mmap.mmap) -> Metadata:
    entries = read_directory(data, page.offset).entries
    descriptive = exif.descriptive_entries(data, page.offset)
    if page.is_shaped or page.is_ome:  # such a description states the size and the layout of the pixels
        descriptive.pop(Tag.ImageDescription, None)
    icc, xmp, iptc = (
        entries[tag].data if tag in entries else None for tag in (Tag.InterColorProfile, Tag.XMLPacket, Tag.IPTCNAA)
    )
    dpi = None
    if Tag.XResolution in entries and page.resolutionunit in UNITS_IN_AN_INCH:
        across, down = (UNITS_IN_AN_INCH[page.resolutionunit] * dots for dots in page.resolution)
        dpi = (across, down)
    return Metadata(exif.extract(data, descriptive) if descriptive else None, icc, xmp, dpi, native={"iptc": iptc})
