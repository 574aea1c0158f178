"""PNG, through libpng, since Pillow cuts 16-bit colour to 8 bits."""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path

import imagecodecs

from hqdeblur.files.errors import Refused
from hqdeblur.files.picture import Metadata, Picture, SizeCheck, split_alpha

SIGNATURE_END, HEADER_END = 8, 33
INCHES_IN_A_METRE = 1 / 0.0254
XMP_KEYWORD = b"XML:com.adobe.xmp\0"
# Chunks that stay true of the deblurred picture: its colour space, its offset and its captions.
KEPT = (b"gAMA", b"cHRM", b"sRGB", b"cICP", b"mDCV", b"cLLI", b"oFFs", b"tEXt", b"zTXt", b"iTXt")
# How the colour chunks of an sRGB picture begin: a gamma of 0.454 or so, and BT.709 primaries with the sRGB curve.
SRGB_VALUES = {b"gAMA": b"\0\0\xb1", b"cICP": b"\x01\x0d"}


def decode(path: Path, check_size: SizeCheck) -> Picture:
    """Any still PNG. A palette becomes RGB, a transparent colour alpha, and fewer than 8 bits 8."""
    with path.open("rb") as file:
        check_size(*struct.unpack(">16xII", file.read(24)))
    data = path.read_bytes()
    chunks = [(name, bytes(body)) for name, body in _chunks(data) if name not in (b"IDAT", b"fdAT")]
    found = dict(chunks)
    if b"acTL" in found:
        raise Refused("is animated; save the frame to deblur as a file of its own")

    xmp = next((body for name, body in chunks if name == b"iTXt" and body.startswith(XMP_KEYWORD)), None)
    across, down, unit = struct.unpack(">IIB", found.get(b"pHYs", bytes(9)))
    unusual = any(not found.get(name, value).startswith(value) for name, value in SRGB_VALUES.items())
    metadata = Metadata(
        exif=found.get(b"eXIf"),
        icc=zlib.decompress(found[b"iCCP"].partition(b"\0")[2][1:]) if b"iCCP" in found else None,
        xmp=_text(xmp) if xmp else None,
        dpi=(across / INCHES_IN_A_METRE, down / INCHES_IN_A_METRE) if unit == 1 else None,
        native={"chunks": [(name, body) for name, body in chunks if name in KEPT and body != xmp]},
        native_colour=unusual and not found.keys() & {b"iCCP", b"sRGB"},
    )
    return Picture(*split_alpha(imagecodecs.png_decode(data)), metadata=metadata)


def encode(picture: Picture) -> bytes:
    """At the picture's depth, with the metadata ahead of the pixels."""
    metadata = picture.metadata
    chunks = list(metadata.native.get("chunks", []))
    if metadata.icc:
        chunks.append((b"iCCP", b"ICC profile\0\0" + zlib.compress(metadata.icc)))
    if metadata.exif:
        chunks.append((b"eXIf", metadata.exif))
    if metadata.xmp:
        chunks.append((b"iTXt", XMP_KEYWORD + bytes(4) + metadata.xmp))
    if metadata.dpi:
        chunks.append((b"pHYs", struct.pack(">IIB", *(round(dpi * INCHES_IN_A_METRE) for dpi in metadata.dpi), 1)))
    packed = [struct.pack(">I4s", len(body), name) + body + _checksum(name, body) for name, body in chunks]
    data = memoryview(imagecodecs.png_encode(picture.samples()))
    return b"".join([data[:HEADER_END], *packed, data[HEADER_END:]])


def _chunks(data: bytes) -> Iterator[tuple[bytes, memoryview]]:
    start, name = SIGNATURE_END, b""
    while name != b"IEND":
        if start + 12 > len(data):
            raise EOFError("it is cut short")
        length, name = struct.unpack_from(">I4s", data, start)
        body = memoryview(data)[start + 8 : start + 8 + length]
        start += 12 + length
        if data[start - 4 : start] == _checksum(name, body):  # libpng reports the damage, if the pixels depend on it
            yield name, body


def _checksum(name: bytes, body: bytes | memoryview) -> bytes:
    return struct.pack(">I", zlib.crc32(body, zlib.crc32(name)))


def _text(international: bytes) -> bytes:
    """The text of an iTXt chunk, which follows a keyword, two flags, a language and a translated keyword."""
    rest = international.partition(b"\0")[2]
    text = rest[2:].split(b"\0", 2)[2]
    return zlib.decompress(text) if rest[0] else text
