"""EXIF and XMP: keep what the camera and the photographer said, and correct what deblurring makes untrue."""

import re
import struct
from contextlib import suppress
from dataclasses import replace

import numpy as np
from PIL.ExifTags import IFD
from PIL.ExifTags import Base as Tag

from hqdeblur.files.directories import LONG, Block, Entry, append_directory, byte_order, entry, number, read_directory
from hqdeblur.files.picture import Picture

JPEG_PREFIX = b"Exif\0\0"
DAMAGE = (KeyError, struct.error)  # what reading a directory that is not one raises

# The tags of a TIFF's first directory that describe the photograph, and not how its pixels are stored.
DESCRIPTIVE = {Tag.DocumentName, Tag.ImageDescription, Tag.Make, Tag.Model, Tag.Orientation, Tag.Software, Tag.DateTime}
DESCRIPTIVE |= {Tag.XResolution, Tag.YResolution, Tag.ResolutionUnit, Tag.Artist, Tag.HostComputer, Tag.Copyright}
DESCRIPTIVE |= {Tag.Rating, Tag.RatingPercent, Tag.XPTitle, Tag.XPComment, Tag.XPAuthor, Tag.XPKeywords, Tag.XPSubject}
DESCRIPTIVE |= {Tag.ExifOffset, Tag.GPSInfo}
CHILDREN: dict[int | None, tuple[int, ...]] = {None: (IFD.Exif, IFD.GPSInfo), IFD.Exif: (IFD.Interop,)}

# For each EXIF orientation: whether to transpose the stored pixels, then the step along rows and along columns.
TURNS = {2: (0, 1, -1), 3: (0, -1, -1), 4: (0, -1, 1), 5: (1, 1, 1), 6: (1, 1, -1), 7: (1, -1, -1), 8: (1, -1, 1)}

# XMP properties that point to a thumbnail, gain map, video or second packet, none of which is carried over.
XMP_ATTACHMENTS = rb"xmp:Thumbnails|G?Container:Directory|hdrgm:\w+|G?Camera:(?:MotionPhoto|MicroVideo)\w*"
XMP_ATTACHMENTS += rb"|xmpNote:HasExtendedXMP"


def descriptive_entries(block: Block, offset: int | None = None) -> dict[int, Entry]:
    """The entries of a directory, by default the first, that hold for any copy of the photograph."""
    return {tag: value for tag, value in read_directory(block, offset).entries.items() if tag in DESCRIPTIVE}


def extract(source: Block, entries: dict[int, Entry]) -> bytes:
    """An EXIF block of `entries` of a TIFF file, with the directories that they point to."""
    block = bytearray(source[:2]) + struct.pack(byte_order(source) + "HI", 42, 0)

    def copy(entries: dict[int, Entry], name: int | None) -> int:
        entries = dict(entries)
        for tag in sorted(entries.keys() & CHILDREN.get(name, ())):
            with suppress(*DAMAGE):  # editors leave dangling pointers behind
                child = read_directory(source, number(source, entries.pop(tag))).entries
                entries[tag] = entry(block, LONG, [copy(child, tag)])
        return append_directory(block, entries)

    copy(entries, None)
    return bytes(block)


def refreshed(exif: bytes, width: int, height: int) -> bytes:
    """`exif` for upright pixels of this size, without its thumbnail. Nothing moves, so maker notes stay valid."""
    block = bytearray(exif)

    def overwrite(entries: dict[int, Entry], values: dict[int, int]) -> None:
        for tag in entries.keys() & values.keys():
            old = entries[tag]
            with suppress(struct.error):  # a side of 65,536 or more does not fit a SHORT
                new = entry(block, old.type, [values[tag]]).data
                block[old.position : old.position + len(new)] = new

    first, link = read_directory(exif)
    overwrite(first, {Tag.Orientation: 1, Tag.ImageWidth: width, Tag.ImageLength: height})
    with suppress(*DAMAGE):
        camera = read_directory(exif, number(exif, first[IFD.Exif])).entries
        overwrite(camera, {Tag.ExifImageWidth: width, Tag.ExifImageHeight: height})
    with suppress(*DAMAGE):
        (offset,) = struct.unpack_from(byte_order(exif) + "I", exif, link)
        block[link : link + 4] = bytes(4)
        thumbnail = read_directory(exif, offset).entries
        start, length = (number(exif, thumbnail[tag]) for tag in (Tag.JpegIFOffset, Tag.JpegIFByteCount))
        if exif.startswith(b"\xff\xd8", start):
            block[start : start + length] = bytes(len(block[start : start + length]))
    return bytes(block)


def without_properties(xmp: bytes, names: bytes) -> bytes:
    """`xmp` less the properties that match the pattern `names`, be they attributes or elements."""
    return re.sub(
        rb"""\s(?:%b)=(?:"[^"]*"|'[^']*')|<(%b)(?:\s[^>]*)?(?<!/)>.*?</\1>""" % (names, names), b"", xmp, flags=re.S
    )


def upright(picture: Picture, *, turned: bool) -> Picture:
    """The picture as a viewer shows it, with metadata to match. `turned` says that its decoder has turned it."""
    metadata, notes = picture.metadata, picture.notes
    exif = (metadata.exif or b"").removeprefix(JPEG_PREFIX) or None
    orientation = 1
    try:
        if exif and Tag.Orientation in (first := read_directory(exif).entries):
            orientation = number(exif, first[Tag.Orientation])
    except DAMAGE:
        exif, notes = None, (*notes, "the EXIF data is damaged and is not carried over")

    dpi = metadata.dpi
    if orientation in TURNS and not turned:
        transpose, down, across = TURNS[orientation]
        picture = picture.map(lambda plane: (plane.swapaxes(0, 1) if transpose else plane)[::down, ::across])
        dpi = (dpi[1], dpi[0]) if dpi and transpose else dpi

    stale = XMP_ATTACHMENTS + (b"|tiff:Orientation" if turned or orientation in TURNS else b"")
    height, width = picture.pixels.shape[:2]
    exif = refreshed(exif, width, height) if exif else None
    xmp = without_properties(metadata.xmp, stale) if metadata.xmp else None
    metadata = replace(metadata, exif=exif, xmp=xmp, dpi=dpi)
    return replace(picture.map(np.ascontiguousarray), metadata=metadata, notes=notes)
