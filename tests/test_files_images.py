"""Pixels, depth and alpha through every format."""

import struct
import sys
import zlib

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image

from hqdeblur import read_image, write_image
from hqdeblur.files.picture import Picture, convert

HEIGHT, WIDTH = 131, 37  # more than one band of rows


def noise(dtype, *channels):
    return convert(np.random.default_rng(0).random((HEIGHT, WIDTH, *channels)), dtype)


def ramp(dtype=np.uint8):
    rows, columns = np.mgrid[:64, :96]
    return convert(np.dstack([rows / 80, columns / 120, 0.7 - rows / 100]), dtype)


def write_dng(path, mosaic, orientation=1):
    """An RGGB sensor whose primaries are sRGB's."""
    xyz_to_srgb = [3.2406, -1.5372, -0.4986, -0.9689, 1.8758, 0.0415, 0.0557, -0.2040, 1.0570]
    tags = [
        (271, "s", 0, "Maker"),
        (272, "s", 0, "Model"),
        (274, "H", 1, orientation),
        (33421, "H", 2, (2, 2)),
        (33422, "B", 4, (0, 1, 1, 2)),
        (50706, "B", 4, (1, 4, 0, 0)),
        (50717, "I", 1, 4095),
        (50721, "2i", 9, [part for value in xyz_to_srgb for part in (round(value * 10000), 10000)]),
        (50728, "2I", 3, [1, 1] * 3),
    ]
    tifffile.imwrite(path, mosaic, photometric="cfa", extratags=tags, metadata=None)


@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_png_read_then_written_is_exact(tmp_path, dtype, channels):
    samples = noise(dtype, *channels)
    (tmp_path / "in.png").write_bytes(imagecodecs.png_encode(samples))
    picture = read_image(tmp_path / "in.png")
    assert (picture.alpha is not None) == (channels in [(2,), (4,)])
    write_image(tmp_path / "out.png", picture)
    np.testing.assert_array_equal(imagecodecs.png_decode((tmp_path / "out.png").read_bytes()), samples, strict=True)


@pytest.mark.parametrize("byteorder", "<>")
@pytest.mark.parametrize("channels", [(), (2,), (3,), (4,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float16, np.float32, np.float64])
def test_tiff_read_then_written_is_exact(tmp_path, dtype, channels, byteorder):
    samples = noise(dtype, *channels)
    photometric = "rgb" if channels >= (3,) else "minisblack"
    alpha = ["unassalpha"] if channels in [(2,), (4,)] else None
    tifffile.imwrite(tmp_path / "in.tif", samples, photometric=photometric, extrasamples=alpha, byteorder=byteorder)
    write_image(tmp_path / "out.tif", read_image(tmp_path / "in.tif"))
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), samples, strict=True)
    by_libtiff = imagecodecs.tiff_decode((tmp_path / "out.tif").read_bytes())
    np.testing.assert_array_equal(by_libtiff, samples)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_a_result_in_floats_goes_back_to_the_same_16_bit_levels(tmp_path, suffix):
    levels = np.arange(65536, dtype=np.uint16).reshape(256, 256)
    write_image(tmp_path / f"out{suffix}", levels / np.float32(65535), like=Picture(levels))
    np.testing.assert_array_equal(read_image(tmp_path / f"out{suffix}").pixels, levels, strict=True)


@pytest.mark.parametrize(
    "layout",
    [
        {"planarconfig": "separate"},
        {"tile": (16, 16), "compression": "lzw", "predictor": True},
        {"bigtiff": True, "compression": "packbits"},
        {"extratags": [(274, "H", 1, 1)], "rowsperstrip": 7},
    ],
)
def test_tiff_layouts(tmp_path, layout):
    pixels = noise(np.uint16, 3)
    stored = np.moveaxis(pixels, 2, 0) if "planarconfig" in layout else pixels
    tifffile.imwrite(tmp_path / "in.tif", stored, photometric="rgb", **layout)
    np.testing.assert_array_equal(read_image(tmp_path / "in.tif").pixels, pixels)


def test_tiff_brightness_conventions(tmp_path):
    path = tmp_path / "in.tif"
    tifffile.imwrite(path, np.array([[0, 55, 255]], np.uint8), photometric="miniswhite")
    assert read_image(path).pixels.tolist() == [[255, 200, 0]]
    tifffile.imwrite(path, np.array([[0, 1365, 4095]], np.uint16), bitspersample=12)
    assert read_image(path).pixels.tolist() == [[0, 21845, 65535]]
    Image.fromarray(np.array([[False, True]])).save(path)
    assert read_image(path).pixels.tolist() == [[0, 255]]
    tifffile.imwrite(path, ramp(), photometric="rgb", compression="jpeg")
    assert np.abs(read_image(path).pixels - ramp().astype(int)).mean() < 2


def test_premultiplied_alpha_is_divided_out(tmp_path):
    samples = np.array([[[50, 25, 0, 51], [0, 0, 0, 0]]], np.uint8)
    tifffile.imwrite(tmp_path / "in.tif", samples, photometric="rgb", extrasamples=["assocalpha"])
    picture = read_image(tmp_path / "in.tif")
    assert picture.pixels.tolist() == [[[250, 125, 0], [0, 0, 0]]]
    assert picture.mask.tolist() == [[False, True]]


def test_a_saved_selection_is_kept_and_hides_nothing(tmp_path):
    samples = noise(np.uint8, 4)
    tifffile.imwrite(tmp_path / "in.tif", samples, photometric="rgb", extrasamples=["unspecified"])
    picture = read_image(tmp_path / "in.tif")
    assert picture.mask is None
    write_image(tmp_path / "out.tif", picture)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "out.tif"), samples)
    with pytest.warns(UserWarning, match="extra channels"):
        write_image(tmp_path / "out.png", picture)


def test_float_tiff_keeps_lights_above_white(tmp_path):
    pixels = np.array([[0.25, 50.5, -0.01]], np.float32)
    write_image(tmp_path / "out.tif", pixels)
    np.testing.assert_array_equal(read_image(tmp_path / "out.tif").pixels, pixels, strict=True)


def test_overshoot_is_clipped_and_rounded(tmp_path):
    result = np.array([[-0.2, 0.999, 1.3, np.nan, 100.6 / 255]], np.float32)
    write_image(tmp_path / "out.png", result, like=Picture(np.zeros((1, 5), np.uint8)))
    assert read_image(tmp_path / "out.png").pixels.tolist() == [[0, 255, 255, 0, 101]]


@pytest.mark.parametrize(
    ("image", "message"),
    [(np.full((8, 8), 200.0), r"0\.\.255"), (np.zeros((3, 8, 8)), "layout"), (np.zeros((8, 8), int), "int64")],
)
def test_arrays_that_would_be_written_wrongly_are_refused(tmp_path, image, message):
    with pytest.raises(ValueError, match=message):
        write_image(tmp_path / "out.png", image)


@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_palette(tmp_path, suffix):
    image = Image.fromarray(noise(np.uint8, 3)).quantize(16)
    image.save(tmp_path / f"in{suffix}")
    np.testing.assert_array_equal(
        read_image(tmp_path / f"in{suffix}").pixels, np.array(image.convert("RGB")), strict=True
    )


@pytest.mark.parametrize(("mode", "transparent"), [("P", 0), ("L", 0), ("RGB", (0, 0, 0))])
def test_a_transparent_colour_becomes_alpha(tmp_path, mode, transparent):
    image = Image.fromarray(np.array([[0, 200]], np.uint8)).convert(mode)
    image.save(tmp_path / "in.png", transparency=transparent)
    assert read_image(tmp_path / "in.png").alpha.tolist() == [[0, 255]]


@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_cmyk_becomes_rgb_and_says_so(tmp_path, suffix):
    Image.new("CMYK", (16, 16), (0, 128, 255, 51)).save(tmp_path / f"in{suffix}")
    picture = read_image(tmp_path / f"in{suffix}")
    np.testing.assert_allclose(picture.pixels[8, 8], [204, 102, 0], atol=2)
    assert picture.notes == ("CMYK is converted to RGB",)


def test_cmyk_goes_through_its_profile(tmp_path):
    identity = struct.pack(">9i", *(65536 * np.eye(3, dtype=int)).ravel())
    mid_grey = bytes([128, 128, 128]) * 15 + bytes([0, 128, 128])  # L* = 50, unless all four inks are there
    table = (
        b"mft1" + bytes([0, 0, 0, 0, 4, 3, 2, 0]) + identity + bytes(range(256)) * 4 + mid_grey + bytes(range(256)) * 3
    )
    header = struct.pack(">I4xI12s12x4s88x", 144 + len(table), 0x02100000, b"prtrCMYKLab ", b"acsp")
    profile = header + struct.pack(">I4sII", 1, b"A2B0", 144, len(table)) + table
    Image.new("CMYK", (16, 16), (0, 128, 255, 51)).save(tmp_path / "in.jpg", icc_profile=profile)
    picture = read_image(tmp_path / "in.jpg")
    np.testing.assert_allclose(picture.pixels[8, 8], 119, atol=4)
    assert picture.metadata.icc[16:20] == b"RGB "


def test_jpeg_has_quality_95_and_full_colour(tmp_path):
    write_image(tmp_path / "out.JPEG", ramp())
    Image.fromarray(ramp()).save(tmp_path / "reference.jpg", quality=95)
    with Image.open(tmp_path / "out.JPEG") as written, Image.open(tmp_path / "reference.jpg") as reference:
        assert written.quantization == reference.quantization
        assert [layer[1:3] for layer in written.layer] == [(1, 1)] * 3


def test_webp_is_lossless_even_under_transparency(tmp_path):
    picture = Picture(noise(np.uint8, 3), noise(np.uint8) // 128 * 255)
    write_image(tmp_path / "out.webp", picture)
    np.testing.assert_array_equal(read_image(tmp_path / "out.webp").samples(), picture.samples())


@pytest.mark.parametrize(("mode", "bits"), [("RGB", 8), ("RGBA", 8), ("L", 8), ("RGB;16", 10), ("RGB;16", 12)])
def test_heic_keeps_its_depth_and_alpha(tmp_path, mode, bits):
    pixels = ramp(np.uint8 if bits == 8 else np.uint16)
    samples = {"RGBA": np.dstack([pixels, pixels[..., 1]]), "L": pixels[..., 0]}.get(mode, pixels)
    pillow_heif.encode(mode, (96, 64), samples.tobytes(), tmp_path / "in.heic", quality=95, bit_depth=bits)
    picture = read_image(tmp_path / "in.heic")
    assert picture.notes == ()
    write_image(tmp_path / "out.heic", picture)
    assert pillow_heif.open_heif(tmp_path / "out.heic").info["bit_depth"] == bits
    written = read_image(tmp_path / "out.heic").samples()
    np.testing.assert_allclose(convert(written, np.float32), convert(samples, np.float32), atol=0.03)


def test_raw_is_read_in_linear_light_and_written_for_display(tmp_path):
    mosaic = np.tile(np.repeat(np.array([205, 820], np.uint16), 48), (64, 1))  # 5% and 20% of full scale
    write_dng(tmp_path / "IMG.DNG", mosaic, orientation=6)
    picture = read_image(tmp_path / "IMG.DNG")
    assert picture.pixels.shape == (96, 64, 3)
    np.testing.assert_allclose(picture.pixels[[20, 76], 32] / 65535, [[0.05] * 3, [0.2] * 3], rtol=0.02)

    write_image(tmp_path / "out.tif", picture)
    with tifffile.TiffFile(tmp_path / "out.tif") as tiff:
        np.testing.assert_allclose(tiff.asarray()[[20, 76], 32, 1] / 65535, [0.248, 0.485], rtol=0.02)
        assert (tiff.pages[0].tags["Model"].value, tiff.pages[0].tags["Orientation"].value) == ("Model", 1)
        assert not tiff.is_dng

    (tmp_path / "IMG.DNG").rename(tmp_path / "IMG.tif")
    with pytest.raises(ValueError, match="is a camera raw file"):
        read_image(tmp_path / "IMG.tif")


@pytest.mark.parametrize(("name", "module", "extra"), [("a.nef", "rawpy", "raw"), ("a.heic", "pillow_heif", "heic")])
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, name, module, extra):
    (tmp_path / name).write_bytes(b"\0\0\0\x18ftypheic" if extra == "heic" else b"II*\0")
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"pip install 'hqdeblur\[{extra}\]'"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("name", ["photo.jpg", "photo", "photo.DNG"])
def test_the_content_decides_the_format(tmp_path, name):
    Image.fromarray(ramp()).save(tmp_path / name, "PNG")
    np.testing.assert_array_equal(read_image(tmp_path / name), ramp())


@pytest.mark.parametrize("suffix", [".png", ".webp", ".tif", ".heic"])
def test_several_frames_are_refused(tmp_path, suffix):
    first, second = Image.fromarray(ramp()), Image.fromarray(255 - ramp())
    if suffix == ".heic":
        pillow_heif.from_pillow(first).save(tmp_path / "in.heic", append_images=[pillow_heif.from_pillow(second)[0]])
    else:
        first.save(tmp_path / f"in{suffix}", save_all=True, append_images=[second])
    with pytest.raises(ValueError, match="as a file of its own"):
        read_image(tmp_path / f"in{suffix}")


def test_an_imagej_stack_with_one_directory_is_refused(tmp_path):
    tifffile.imwrite(tmp_path / "in.tif", np.zeros((5, 8, 8), np.uint8), imagej=True, truncate=True)
    with pytest.raises(ValueError, match="holds 5 pages"):
        read_image(tmp_path / "in.tif")


@pytest.mark.parametrize("thumbnail_first", [False, True])
def test_a_thumbnail_is_not_a_page(tmp_path, thumbnail_first):
    pages = [(ramp(), 0), (ramp()[::4, ::4], 1)]
    with tifffile.TiffWriter(tmp_path / "in.tif") as tiff:
        for pixels, kind in pages[:: -1 if thumbnail_first else 1]:
            tiff.write(pixels, subfiletype=kind)
    np.testing.assert_array_equal(read_image(tmp_path / "in.tif"), ramp())


def write_multi_picture(path, second_kind):
    """A JPEG with a second image, of one of the types of CIPA DC-007."""
    Image.fromarray(ramp()).save(path, "MPO", save_all=True, append_images=[Image.new("L", (24, 16))])
    data = bytearray(path.read_bytes())
    struct.pack_into("<I", data, data.index(struct.pack("<I", 0x030000), data.index(b"MPF\0") + 50) + 16, second_kind)
    path.write_bytes(data)


def test_the_second_image_of_a_jpeg(tmp_path):
    path = tmp_path / "in.jpg"
    write_multi_picture(path, 0x010001)  # a camera's preview
    assert read_image(path).notes == ()
    write_multi_picture(path, 0)  # a phone's gain map
    assert read_image(path).pixels.shape == ramp().shape
    assert "gain map" in read_image(path).notes[0]
    write_multi_picture(path, 0x020002)  # the other eye of a stereo pair
    with pytest.raises(ValueError, match="holds 2 frames"):
        read_image(path)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".webp"])
def test_too_many_pixels_are_refused_from_the_header(tmp_path, suffix):
    path, side = tmp_path / f"in{suffix}", 16000
    write_image(path, np.zeros((8, 8), np.uint8))
    data = bytearray(path.read_bytes())
    if suffix == ".png":
        struct.pack_into(">II", data, 16, side, side)
        struct.pack_into(">I", data, 29, zlib.crc32(data[12:29]))
    elif suffix == ".jpg":
        struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, side, side)
    elif suffix == ".webp":
        struct.pack_into("<I", data, data.index(b"VP8L") + 9, side - 1 | side - 1 << 14)
    else:
        for tag in (256, 257):
            struct.pack_into("<I", data, data.index(struct.pack("<HHI", tag, 4, 1)) + 8, side)
    path.write_bytes(data)
    with pytest.raises(ValueError, match="past the limit of 160 megapixels"):
        read_image(path)


def test_what_a_format_cannot_hold_is_never_dropped_in_silence(tmp_path):
    with pytest.raises(ValueError, match="transparency"):
        write_image(tmp_path / "alpha.jpg", Picture(noise(np.uint8, 3), noise(np.uint8)))
    with pytest.raises(ValueError, match="16383 px a side"):
        write_image(tmp_path / "wide.webp", np.zeros((1, 16384), np.uint8))
    assert not list(tmp_path.iterdir())
    with pytest.warns(UserWarning, match="cut to 8"):
        write_image(tmp_path / "deep.jpg", ramp(np.uint16))
    with pytest.warns(UserWarning, match="cut to 10"):
        write_image(tmp_path / "deep.heic", ramp(np.uint16))
    with pytest.warns(UserWarning, match="clipped"):
        write_image(tmp_path / "float.png", Picture(ramp(np.float32)))
    write_image(tmp_path / "opaque.jpg", Picture(ramp(), np.full((64, 96), 255, np.uint8)))


def test_nothing_is_replaced_unless_asked(tmp_path):
    (tmp_path / "out.png").write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        write_image(tmp_path / "out.png", ramp())
    assert (tmp_path / "out.png").read_bytes() == b"mine"
    write_image(tmp_path / "out.png", ramp(), overwrite=True)
    np.testing.assert_array_equal(read_image(tmp_path / "out.png"), ramp())


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp", ".heic", ".dng"])
def test_damaged_files_give_a_picture_or_one_plain_line(tmp_path, suffix):
    path, rng = tmp_path / f"in{suffix}", np.random.default_rng(1)
    if suffix == ".dng":
        write_dng(path, ramp(np.uint16)[..., 0] // 16)
    else:
        exif = Image.Exif()
        exif.update({274: 6, 271: "Maker", 0x8769: {33434: 0.5}})
        Image.fromarray(ramp()).save(tmp_path / "source.jpg", exif=exif, dpi=(300, 300))
        write_image(path, read_image(tmp_path / "source.jpg"))
    whole, intact = path.read_bytes(), read_image(path)

    def attempt(data):
        path.write_bytes(data)
        try:
            return read_image(path)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)

    for length in [0, 3, 9, 30, *rng.integers(len(whole), size=20)]:
        picture = attempt(whole[:length])
        assert picture is None or np.array_equal(picture.pixels, intact.pixels)
    for _ in range(40):
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(-300, 300, 3) % len(data)] = rng.integers(256, size=3)  # where the headers are
        if (picture := attempt(data.tobytes())) is not None:
            write_image(tmp_path / "out.tif", picture, overwrite=True)
