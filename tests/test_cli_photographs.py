"""The command with the real solver, on files as cameras and editors save them."""

import json
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps
from scipy import ndimage

from hqdeblur import read_image
from hqdeblur.cli import main
from hqdeblur.cli.jobs import DEMO_PHOTO
from hqdeblur.files.picture import convert

SIDE = 64  # one size throughout, so that the solver compiles once
KERNEL = np.array([[3, 2, 1, 1, 1, 1, 3]]) / 12  # horizontal motion
SHARP = read_image(DEMO_PHOTO).pixels[140:396:4, 200:456:4] / 255


def shaken(sharp):
    return ndimage.convolve(sharp, KERNEL[..., None], mode="nearest")


BLURRED = shaken(SHARP)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("kernel.npy", KERNEL)


def deblurred(name, *flags):
    assert main([name, "--kernel", "kernel.npy", "--method", "fast", *flags]) == 0
    return read_image(next(Path().glob(f"{Path(name).stem}.deblurred.*")))


def gain(pixels, where=...):
    """In decibels, over the blurred picture."""
    errors = [np.mean((convert(image, np.float32) - SHARP)[where] ** 2) for image in (BLURRED, pixels)]
    return 10 * np.log10(errors[0] / errors[1])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_the_kernel_is_in_the_displayed_frame(orientation):
    exif, shown = Image.Exif(), Image.fromarray(convert(BLURRED, np.uint8))
    exif[274] = {6: 8, 8: 6}.get(orientation, orientation)  # the turn that undoes it
    shown.info["exif"] = exif.tobytes()
    exif[274], exif[271], profile = orientation, "Maker", imagecodecs.cms_profile("adobergb")
    ImageOps.exif_transpose(shown).save("in.jpg", quality=100, subsampling=0, exif=exif, icc_profile=profile)
    deblurred("in.jpg")
    with Image.open("in.deblurred.jpg") as result:
        assert gain(np.array(ImageOps.exif_transpose(result))) > 3
        assert (result.info["icc_profile"], result.getexif()[271]) == (profile, "Maker")


@pytest.mark.parametrize(("name", "encode"), [("in.png", imagecodecs.png_encode), ("in.tif", imagecodecs.tiff_encode)])
def test_16_bits_stay_16_bits(name, encode):
    Path(name).write_bytes(encode(convert(BLURRED, np.uint16)))
    pixels = deblurred(name).pixels
    assert pixels.dtype == np.uint16 and len(np.unique(pixels)) > 1024
    assert gain(pixels) > 3


def test_dark_16_bit_patches_keep_their_levels():
    patches = np.full((SIDE, SIDE, 3), 200.0)
    patches[:, SIDE // 2 :] = 1000
    tifffile.imwrite("in.tif", shaken(patches).round().astype(np.uint16))
    pixels = deblurred("in.tif").pixels
    assert [pixels[:, :24].mean(), pixels[:, 40:].mean()] == pytest.approx([200, 1000], rel=0.01)


def test_alpha_is_carried_and_hidden_pixels_do_not_bleed():
    alpha = np.full((SIDE, SIDE), 200, np.uint8)
    alpha[:, 28:36] = 0
    results = []
    for name, hidden in [("black.png", 0), ("white.png", 255)]:
        Image.fromarray(np.dstack([np.where(alpha[..., None], convert(BLURRED, np.uint8), hidden), alpha])).save(name)
        results.append(deblurred(name))
    np.testing.assert_array_equal(results[0].alpha, alpha)
    np.testing.assert_array_equal(results[0].pixels, results[1].pixels)
    assert gain(results[0].pixels, alpha > 0) > 2


@pytest.mark.parametrize(("name", "mode"), [("in.png", "P"), ("in.jpg", "CMYK"), ("in.webp", "RGB")])
def test_other_colour_models_are_deblurred(name, mode):
    image = Image.fromarray(convert(BLURRED, np.uint8))
    (image.quantize() if mode == "P" else image.convert(mode)).save(name, quality=100, lossless=True)
    assert gain(deblurred(name).pixels) > 2


def test_black_text_on_white_gets_no_inverted_specks():
    page = np.ones((SIDE, SIDE, 3))
    page[10:50, 12:18] = page[10:50, 40:46] = page[28:34, 12:46] = 0
    Image.fromarray(convert(shaken(page), np.uint8)).save("in.png")
    np.testing.assert_array_equal(deblurred("in.png").pixels > 127, page > 0.5)


def test_float_tiff_has_its_gaps_filled_and_its_lights_kept():
    scene = SHARP.copy()
    scene[20:32, 20:32] = 1.8
    pixels = shaken(scene).astype(np.float32)
    pixels[50, 10], pixels[5, 50] = np.nan, np.inf
    tifffile.imwrite("in.tif", pixels, photometric="rgb")
    result = deblurred("in.tif").pixels
    assert result.dtype == np.float32 and np.isfinite(result).all()
    assert result[23:29, 23:29].mean() == pytest.approx(1.8, rel=0.1)
    np.testing.assert_allclose(result[[50, 5], [10, 50]], SHARP[[50, 5], [10, 50]], atol=0.2)


@pytest.mark.parametrize(
    ("pixels", "words"),
    [(255 * BLURRED, "0..255"), (BLURRED[:4, :4], "the kernel, of shape (1, 7), is larger than the image")],
)
def test_what_the_solver_refuses_leaves_no_output(capsys, pixels, words):
    tifffile.imwrite("in.tif", pixels, photometric="rgb")
    assert main(["in.tif", "--kernel", "kernel.npy"]) == 1
    assert words in capsys.readouterr().err and not Path("in.deblurred.tif").exists()


def test_the_demo_restores_its_photograph_blind(capsys):
    assert main(["--demo", "--method", "fast", "--json"]) == 0
    line = json.loads(capsys.readouterr().out)
    assert (line["result"], line["status"]) == ("done", [])
    assert 12 <= max(line["blur_width"], line["blur_height"]) <= 26
    assert read_image("demo.deblurred.compare.png").pixels.shape[1] > 2 * 600
