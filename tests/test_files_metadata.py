"""Orientation, EXIF, ICC and the rest of what travels with the pixels."""

import io
import struct
from datetime import datetime
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from PIL.ExifTags import GPS, IFD
from PIL.ExifTags import Base as Tag

from hqdeblur import read_image, write_image
from hqdeblur.files.formats import raw

SUFFIXES = [".jpg", ".png", ".tif", ".webp", ".heic"]
PIXELS = np.kron(np.random.default_rng(0).integers(256, size=(4, 6, 1), dtype=np.uint8), np.ones((16, 16, 3), np.uint8))
PROFILE = imagecodecs.cms_profile("adobergb")
XMP = b'<x:xmpmeta><rdf:Description xmp:Rating="4"/></x:xmpmeta>'


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Tag.Make: "Maker", Tag.Artist: "Zoë".encode(), Tag.Orientation: orientation})
    exif[IFD.Exif] = {
        Tag.ExposureTime: 0.125,
        Tag.ExifImageWidth: 96,
        Tag.ExifImageHeight: 64,
        Tag.MakerNote: b"private",
    }
    exif[IFD.GPSInfo] = {GPS.GPSLatitudeRef: "N"}
    return exif.tobytes()


def save(path, **metadata):
    image = Image.fromarray(PIXELS)
    if path.suffix == ".heic":
        pillow_heif.from_pillow(image).save(path, quality=95, **metadata)
    elif path.suffix == ".tif" and "xmp" in metadata:
        exif = Image.Exif()
        exif.load(metadata.pop("exif"))
        exif[Tag.XMLPacket] = metadata.pop("xmp")
        image.save(path, exif=exif, **metadata)
    else:
        text = PngImagePlugin.PngInfo()
        if "xmp" in metadata:
            text.add_itxt("XML:com.adobe.xmp", metadata["xmp"].decode(), zip=True)
        image.save(path, pnginfo=text, **metadata)


def view(path):
    """The picture as Pillow opens it."""
    if path.suffix == ".heic":
        return pillow_heif.open_heif(path)[0].to_pillow()
    return Image.open(io.BytesIO(path.read_bytes()))


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_the_output_displays_as_the_input_does(tmp_path, suffix, orientation):
    source, output = tmp_path / f"in{suffix}", tmp_path / f"out{suffix}"
    save(source, exif=camera_exif(orientation))
    shown = np.array(ImageOps.exif_transpose(view(source)))
    assert shown.shape == ((96, 64, 3) if orientation > 4 else (64, 96, 3))
    picture = read_image(source)
    np.testing.assert_array_equal(picture.pixels, shown)
    write_image(output, picture)
    np.testing.assert_allclose(np.array(ImageOps.exif_transpose(view(output)), int), shown, atol=8)
    assert view(output).getexif().get_ifd(IFD.Exif)[Tag.ExifImageWidth] == shown.shape[1]


@pytest.mark.parametrize("target", SUFFIXES)
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_exif_icc_and_xmp_survive_between_any_two_formats(tmp_path, suffix, target):
    source, output = tmp_path / f"in{suffix}", tmp_path / f"out{target}"
    save(source, exif=camera_exif(), icc_profile=PROFILE, xmp=XMP)
    write_image(output, read_image(source))
    before, after = view(source), view(output)
    assert (after.info["icc_profile"], after.info["xmp"]) == (PROFILE, XMP)
    assert after.getexif()[Tag.Artist] == before.getexif()[Tag.Artist]
    assert after.getexif().get_ifd(IFD.Exif)[Tag.ExposureTime] == 0.125
    assert after.getexif().get_ifd(IFD.Exif)[Tag.MakerNote] == b"private"
    assert after.getexif().get_ifd(IFD.GPSInfo) == {GPS.GPSLatitudeRef: "N"}


def test_exif_keeps_its_bytes_so_that_maker_notes_stay_valid(tmp_path):
    exif = camera_exif() + b"data that only a maker note points to"
    save(tmp_path / "in.jpg", exif=exif)
    write_image(tmp_path / "out.jpg", read_image(tmp_path / "in.jpg"))
    assert view(tmp_path / "out.jpg").info["exif"] == exif


def test_the_blurred_thumbnail_is_removed(tmp_path):
    thumbnail = b"\xff\xd8 the old picture \xff\xd9"
    first = struct.pack("<HHHIII", 1, Tag.Orientation, 3, 1, 1, 26)
    second = struct.pack("<HHHIIHHIII", 2, Tag.JpegIFOffset, 4, 1, 56, Tag.JpegIFByteCount, 4, 1, len(thumbnail), 0)
    save(tmp_path / "in.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + first + second + thumbnail)
    assert view(tmp_path / "in.jpg").getexif().get_ifd(IFD.IFD1)
    write_image(tmp_path / "out.jpg", read_image(tmp_path / "in.jpg"))
    assert not view(tmp_path / "out.jpg").getexif().get_ifd(IFD.IFD1)
    assert b"the old picture" not in (tmp_path / "out.jpg").read_bytes()


def test_xmp_loses_only_what_is_no_longer_true(tmp_path):
    stale = b' tiff:Orientation="6" hdrgm:Version="1.0" GCamera:MotionPhoto="1"'
    listing = b"<Container:Directory>\n<rdf:li/>\n</Container:Directory>"
    packet = b'<rdf:Description%b xmp:Rating="4">%b<dc:title>Harbour</dc:title></rdf:Description>'
    save(tmp_path / "in.jpg", exif=camera_exif(6), xmp=packet % (stale, listing))
    picture = read_image(tmp_path / "in.jpg")
    assert picture.metadata.xmp == packet % (b"", b"")
    assert picture.notes == ("the video of this motion photo is not carried over",)


def test_damaged_exif_does_not_cost_the_picture(tmp_path):
    save(tmp_path / "in.jpg", exif=b"Exif\0\0II*\0\xff\xff\0\0")
    picture = read_image(tmp_path / "in.jpg")
    assert picture.pixels.shape == PIXELS.shape
    assert picture.notes == ("the EXIF data is damaged and is not carried over",)


def test_jpeg_keeps_its_caption_and_comment(tmp_path):
    iptc = b"Photoshop 3.0\x008BIM\x04\x04\0\0\0\0\0\x0c\x1c\x02\x78\0\x07Harbour"
    records = iptc.replace(b"8BIM", b"8BIM\x04\x0c\0\0\0\0\0\x09thumbnail\x008BIM")
    save(tmp_path / "in.jpg", comment=b"scanned", extra=b"\xff\xed" + struct.pack(">H", len(records) + 2) + records)
    write_image(tmp_path / "out.jpg", read_image(tmp_path / "in.jpg"))
    assert view(tmp_path / "out.jpg").info["comment"] == b"scanned"
    assert view(tmp_path / "out.jpg").app["APP13"] == iptc


@pytest.mark.parametrize("target", [".jpg", ".png", ".tif"])
@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_print_size_survives(tmp_path, suffix, target):
    save(tmp_path / f"in{suffix}", dpi=(300, 150))
    write_image(tmp_path / f"out{target}", read_image(tmp_path / f"in{suffix}"))
    assert view(tmp_path / f"out{target}").info["dpi"] == pytest.approx((300, 150), abs=0.1)


def test_png_keeps_its_gamma_and_text(tmp_path):
    chunks = PngImagePlugin.PngInfo()
    chunks.add(b"gAMA", struct.pack(">I", 100000))
    chunks.add_text("Title", "Harbour")
    Image.fromarray(PIXELS).save(tmp_path / "in.png", pnginfo=chunks)
    picture = read_image(tmp_path / "in.png")
    np.testing.assert_array_equal(picture.pixels, PIXELS)
    write_image(tmp_path / "out.png", picture)
    assert view(tmp_path / "out.png").info == {"gamma": 1.0, "Title": "Harbour"}
    with pytest.warns(UserWarning, match="colours will shift"):
        write_image(tmp_path / "out.jpg", picture)


def test_heic_keeps_a_colour_space_that_has_no_profile(tmp_path):
    save(tmp_path / "in.heic", color_primaries=9, transfer_characteristics=18, matrix_coefficients=9, full_range_flag=1)
    picture = read_image(tmp_path / "in.heic")
    write_image(tmp_path / "out.heic", picture)
    colour = pillow_heif.open_heif(tmp_path / "out.heic").info["nclx_profile"]
    assert (colour["color_primaries"], colour["transfer_characteristics"]) == (9, 18)
    with pytest.warns(UserWarning, match="colours will shift"):
        write_image(tmp_path / "out.tif", picture)


def test_a_heic_of_several_tiles_keeps_its_profile(tmp_path):
    Image.new("RGB", (600, 64), "teal").save(tmp_path / "in.png", icc_profile=PROFILE, exif=camera_exif())
    write_image(tmp_path / "out.heic", read_image(tmp_path / "in.png"))
    written = view(tmp_path / "out.heic")
    assert (written.size, written.info["icc_profile"], written.getexif()[Tag.Make]) == ((600, 64), PROFILE, "Maker")


def test_metadata_too_long_for_jpeg_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", PIXELS, extratags=[(Tag.XMLPacket, "B", 70000, b"x" * 70000)])
    with pytest.raises(ValueError, match="XMP data is too long"):
        write_image(tmp_path / "out.jpg", read_image(tmp_path / "in.tif"))


def test_a_raw_file_in_a_makers_container_keeps_its_exposure():
    shot = SimpleNamespace(
        shutter_speed=0.008, aperture=2.8, focal_length=0.0, iso_speed=400.0, timestamp=datetime(2024, 5, 6, 7, 8, 9)
    )
    exif = Image.Exif()
    exif.load(raw.exposure_exif(shot))
    assert exif.get_ifd(IFD.Exif) == {
        Tag.ExposureTime: pytest.approx(0.008),
        Tag.FNumber: pytest.approx(2.8),
        Tag.ISOSpeedRatings: 400,
        Tag.DateTimeOriginal: "2024:05:06 07:08:09",
    }
