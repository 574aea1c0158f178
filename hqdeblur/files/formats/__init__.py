"""The image formats: how each is recognised, and what it can hold.

Each has a module of its name, imported on first use, with `decode(path, check_size) -> Picture` and, unless it is
only read, `encode(picture) -> bytes`.
"""

import importlib
import re
from pathlib import Path
from types import ModuleType
from typing import NamedTuple


class Format(NamedTuple):
    """One format. Its usual suffix is the first of `suffixes`, and its deepest sample type the last of `depths`."""

    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    depths: tuple[str, ...]
    alpha: bool = True
    longest_side: int = 2**31 - 1
    decoder_turns: bool = False

    @property
    def codec(self) -> ModuleType:
        """The module that decodes and encodes it."""
        return importlib.import_module(f"{__name__}.{self.name.lower()}")


HEIC_BRANDS = rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)"
RAW_SUFFIXES = ".dng .3fr .arw .cr2 .cr3 .crw .dcr .erf .iiq .kdc .mef .mos .mrw .nef .nrw .orf .pef .raf .raw .rw2"
RAW_SUFFIXES += " .rwl .sr2 .srf .srw"

JPEG = Format("JPEG", (".jpg", ".jpeg", ".jpe", ".jfif"), rb"\xff\xd8\xff", ("uint8",), alpha=False, longest_side=65500)
PNG = Format("PNG", (".png",), rb"\x89PNG", ("uint8", "uint16"))
TIFF = Format(
    "TIFF", (".tif", ".tiff"), rb"II[*+]\x00|MM\x00[*+]", ("uint8", "uint16", "float16", "float32", "float64")
)
WEBP = Format("WebP", (".webp",), rb"RIFF....WEBP", ("uint8",), longest_side=16383)
HEIC = Format("HEIC", (".heic", ".heif", ".hif"), HEIC_BRANDS, ("uint8", "uint16"), decoder_turns=True)
RAW = Format("raw", tuple(RAW_SUFFIXES.split()), b"", (), decoder_turns=True)

WRITABLE = (JPEG, PNG, TIFF, WEBP, HEIC)
SUFFIXES = frozenset(suffix for kind in (*WRITABLE, RAW) for suffix in kind.suffixes)
KERNEL_SUFFIXES = (".npy", ".png", ".tif", ".tiff", ".txt", ".csv", ".mat")


def format_of(path: Path) -> Format:
    """The format of a file, by its first bytes. Raw files, many of which begin like TIFFs, go by their suffix."""
    with path.open("rb") as file:
        head = file.read(16)
    if not head:
        raise ValueError(f"{path}: the file is empty")
    found = next((kind for kind in WRITABLE if re.match(kind.signature, head, re.S)), None)
    if path.suffix.lower() in RAW.suffixes and found in (None, TIFF):
        return RAW
    if found is None:
        raise ValueError(f"{path}: not a JPEG, PNG, TIFF, WebP, HEIC or camera raw file")
    return found


def format_for(path: Path) -> Format:
    """The format that the suffix of an output asks for."""
    for kind in WRITABLE:
        if path.suffix.lower() in kind.suffixes:
            return kind
    raise ValueError(f"{path}: the name must end in one of {', '.join(kind.suffixes[0] for kind in WRITABLE)}")


def kernel_suffix(path: Path) -> str:
    """The suffix of `path` in lower case, if a kernel can be written under it."""
    if path.suffix.lower() not in KERNEL_SUFFIXES:
        raise ValueError(f"{path}: the name of a kernel must end in one of {', '.join(KERNEL_SUFFIXES)}")
    return path.suffix.lower()
