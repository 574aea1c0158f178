"""Tag directories, the structure that TIFF files and EXIF blocks share (TIFF 6.0, section 2).

Values are copied as bytes. Pillow's reader and writer guess types anew, spoil text that is not ASCII, and move
the camera's maker note, whose inner offsets then point at nothing.
"""

import struct
from collections.abc import Sequence
from mmap import mmap
from typing import Literal, NamedTuple

BYTE, ASCII, SHORT, LONG, RATIONAL, UNDEFINED = 1, 2, 3, 4, 5, 7
# The struct codes of one value of each TIFF type. Types 16 and 18 occur in BigTIFF only.
CODES = {1: "B", 2: "B", 3: "H", 4: "I", 5: "II", 6: "b", 7: "B", 8: "h", 9: "i", 10: "ii", 11: "f", 12: "d", 13: "I"}
CODES |= {16: "Q", 18: "Q"}
ORDERS: dict[bytes, Literal["<", ">"]] = {b"II": "<", b"MM": ">"}
EMPTY_BLOCK = b"II*\0\0\0\0\0"

Block = bytes | bytearray | mmap


class Entry(NamedTuple):
    """One tag's value: where it lies in the block, if it is in one yet, and its bytes."""

    type: int
    length: int
    data: bytes
    position: int = 0


class Directory(NamedTuple):
    """The entries by tag, and the position of the link to the next directory."""

    entries: dict[int, Entry]
    link: int


def byte_order(block: Block) -> Literal["<", ">"]:
    """The block's byte order, as struct and NumPy spell it."""
    return ORDERS[bytes(block[:2])]


def entry(block: Block, kind: int, values: Sequence[int]) -> Entry:
    """An entry for `block`. Each rational takes two of `values`."""
    code = CODES[kind]
    return Entry(kind, len(values) // len(code), struct.pack(f"{byte_order(block)}{len(values)}{code[0]}", *values))


def number(block: Block, value: Entry) -> int:
    """The first value of an integer entry of `block`."""
    return int(struct.unpack_from(byte_order(block) + CODES[value.type], value.data)[0])


def read_directory(block: Block, offset: int | None = None) -> Directory:
    """The directory at `offset`, by default the first. Entries that are empty or out of bounds are left out."""
    order = byte_order(block)
    big = b"+" in block[2:4]
    counter, word = struct.Struct(order + ("Q" if big else "H")), struct.Struct(order + ("Q" if big else "I"))
    row = struct.Struct(order + ("HHQQ" if big else "HHII"))
    start = word.unpack_from(block, word.size)[0] if offset is None else offset
    link = start + counter.size + row.size * counter.unpack_from(block, start)[0]
    entries = {}
    for at in range(start + counter.size, link, row.size):
        tag, kind, length, pointer = row.unpack_from(block, at)
        size = length * struct.calcsize(order + CODES.get(kind, ""))
        position = pointer if size > word.size else at + row.size - word.size
        if size and position + size <= len(block):
            entries[tag] = Entry(kind, length, bytes(block[position : position + size]), position)
    return Directory(entries, link)


def append_directory(block: bytearray, entries: dict[int, Entry]) -> int:
    """Add a directory to the end of a classic block, make it the first, and return its offset."""
    order = byte_order(block)
    rows = b""
    for tag, value in sorted(entries.items()):
        field = value.data
        if len(field) > 4:
            field = struct.pack(order + "I", _append(block, field))
        rows += struct.pack(order + "HHI4s", tag, value.type, value.length, field)
    offset = _append(block, struct.pack(order + "H", len(entries)) + rows + bytes(4))
    struct.pack_into(order + "I", block, 4, offset)
    return offset


def _append(block: bytearray, data: bytes) -> int:
    block += bytes(len(block) % 2) + data  # offsets must be even
    return len(block) - len(data)
