"""What the command does with names, folders and failures. The solver is replaced by one that inverts the picture."""

import errno
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import hqdeblur
from hqdeblur import Restored, Status, read_image, read_kernel
from hqdeblur.cli import main
from hqdeblur.cli.options import Options, define_flags
from hqdeblur.cli.report import Outcome

PIXELS = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
KERNEL = np.array([[0.5, 0, 0], [0, 0.25, 0.25]], np.float32)


class StandIn:
    def __init__(self):
        self.calls, self.status = [], Status(0)

    def __call__(self, image, kernel, *, crop, progress, **keywords):
        self.calls.append(keywords)
        progress("deblurring", 1, 1)
        x, y, width, height = crop or (0, 0, *image.shape[1::-1])
        part = image[y : y + height, x : x + width] / np.float32(np.iinfo(image.dtype).max)
        inliers = np.ones(part.shape[:2], np.float32)
        inliers[::4] = 0.1
        return Restored(1 - part, KERNEL, inliers, np.float32(0.0125), np.int32(self.status))


@pytest.fixture(autouse=True)
def solver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(vars(hqdeblur), "deblur", StandIn())
    save("photo.png")
    return hqdeblur.deblur


@pytest.fixture
def command(capsys):
    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


def save(name, pixels=PIXELS, **keywords):
    Path(name).parent.mkdir(exist_ok=True)
    Image.fromarray(pixels).save(name, **keywords)


def files():
    return sorted(path.as_posix() for path in Path().rglob("*") if path.is_file())


def test_the_result_goes_beside_the_input(command):
    code, out, err = command("photo.png")
    assert (code, err, files()) == (0, "", ["photo.deblurred.png", "photo.png"])
    assert out.startswith("photo.png -> photo.deblurred.png: blur 3 x 2 px, noise 1.25%, outliers 25.0%, ")
    np.testing.assert_array_equal(read_image("photo.deblurred.png"), 255 - PIXELS)


def test_flags_reach_the_solver(command, solver):
    command("photo.png --method fast --kernel_size 15 --region 1,2,20,21 --gamma 1.3")
    expected = {
        "gamma": 1.3,
        "method": "fast",
        "kernel_size": 15,
        "region": (1, 2, 20, 21),
        "params": None,
        "mask": None,
        "clip": True,
    }
    assert solver.calls == [expected]


def test_kernel_comparison_and_json(command):
    code, out, _ = command("photo.png --output out/sharp.tif --save_kernel k.txt --compare --json")
    line = json.loads(out)
    assert line.pop("seconds") >= 0
    assert (code, line) == (
        0,
        {
            "input": "photo.png",
            "result": "done",
            "reason": None,
            "output": "out/sharp.tif",
            "kernel": "k.txt",
            "comparison": "out/photo.deblurred.compare.png",
            "blur_width": 3,
            "blur_height": 2,
            "noise": 0.0125,
            "outliers": 0.25,
            "status": [],
            "notes": [],
        },
    )
    np.testing.assert_array_equal(read_kernel("k.txt"), KERNEL)
    sheet = read_image(line["comparison"]).pixels.tobytes()
    assert 0 < sheet.index(PIXELS[0].tobytes()) < sheet.index((255 - PIXELS[0]).tobytes())


def test_a_folder_its_bad_file_and_its_rerun(command, solver):
    for name in ["a.JPG", "c.tif", ".hidden.jpg", "inner/d.png"]:
        save(name)
    Path("b.jpg").write_bytes(Path("a.JPG").read_bytes()[:700])
    Path("a.xmp").write_text("a sidecar")
    before = files()

    code, out, err = command(". --compare")
    assert (code, out.splitlines()[-1]) == (1, "3 done, 1 failed")
    assert err.startswith("hqdeblur: b.jpg: damaged or unsupported JPEG file") and err.count("\n") == 1
    made = sorted(set(files()) - set(before))
    assert [name for name in made if "compare" not in name] == [
        "a.deblurred.JPG",
        "c.deblurred.tif",
        "photo.deblurred.png",
    ]

    save("b.jpg")
    code, out, _ = command(". --compare")
    assert (code, out.splitlines()[-1], len(solver.calls)) == (0, "1 done, 3 skipped", 4)
    code, out, _ = command("a.JPG a.deblurred.JPG ./a.JPG a.deblurred.compare.png --overwrite --json")
    assert [json.loads(line)["result"] for line in out.splitlines()] == ["done", "skipped", "skipped"]


def test_a_folder_for_results_and_kernels(command):
    save("shoot/a.jpg")
    save("shoot/kernel.png", PIXELS[:3, :3, 0])
    assert command("shoot photo.png --kernel shoot/kernel.png --output out --save_kernel out")[0] == 0
    assert sorted(os.listdir("out")) == [
        "a.deblurred.jpg",
        "a.deblurred.kernel.npy",
        "photo.deblurred.kernel.npy",
        "photo.deblurred.png",
    ]


def test_two_inputs_never_share_an_output(command):
    save("other/Photo.png", 255 - PIXELS)
    code, _, err = command("photo.png other --output out --overwrite")
    assert code == 1
    assert "other/Photo.png: out/Photo.deblurred.png would replace the image for photo.png" in err
    np.testing.assert_array_equal(read_image("out/photo.deblurred.png"), 255 - PIXELS)


def test_nothing_is_replaced_unless_asked_and_an_input_never(command):
    Path("mine.png").write_bytes(b"mine")
    code, _, err = command("photo.png --output mine.png")
    assert (code, err) == (1, "hqdeblur: photo.png: mine.png exists; add --overwrite to replace it\n")
    assert Path("mine.png").read_bytes() == b"mine"
    assert command("photo.png --output mine.png --overwrite")[0] == 0
    assert command("photo.png --output photo.png --overwrite")[0] == 1
    assert command("photo.png --output k.png --save_kernel k.png --overwrite")[0] == 1
    np.testing.assert_array_equal(read_image("photo.png"), PIXELS)


def test_a_second_run_adds_only_what_is_missing(command):
    Path("photo.deblurred.png").write_bytes(b"retouched")
    code, _, err = command("photo.png --compare")
    assert (code, Path("photo.deblurred.png").read_bytes()) == (0, b"retouched")
    assert "photo.deblurred.png exists and is kept" in err and "photo.deblurred.compare.png" in files()


def test_a_preview_does_not_stand_in_for_the_full_run(command):
    save("photo.png", np.dstack([PIXELS, PIXELS[..., 0]]))
    command("photo.png --crop 4,2,10,8")
    preview = read_image("photo.deblurred.crop-4-2-10-8.png")
    np.testing.assert_array_equal(preview.pixels, 255 - PIXELS[2:10, 4:14])
    np.testing.assert_array_equal(preview.alpha, PIXELS[2:10, 4:14, 0])
    assert command(".")[1].startswith("photo.png -> photo.deblurred.png")
    assert len(files()) == 3


def test_a_misnamed_file_keeps_its_real_format(command):
    save("web.jpg", np.dstack([PIXELS, PIXELS[..., 0]]), format="PNG")
    assert command("web.jpg")[0] == 0
    assert read_image("web.deblurred.png").alpha is not None


def test_a_shallower_output_is_announced(command):
    save("deep.png", PIXELS[..., 0].astype(np.uint16) * 257)
    code, _, err = command("deep.png --output deep.jpg")
    assert code == 0 and "the depth is cut to 8" in err


@pytest.mark.parametrize(
    ("status", "result", "words"),
    [
        (Status.NO_BLUR, "unchanged", "no blur was found, so the picture is left as it was"),
        (Status.UNTRUSTED_KERNEL, "unchanged", "left as it was. Try --region"),
        (Status.KERNEL_AT_EDGE, "done", "try a larger --kernel_size"),
    ],
)
def test_a_status_is_put_into_words(command, solver, status, result, words):
    save("photo.jpg")
    solver.status = status
    code, out, err = command("photo.jpg --json")
    assert (code, json.loads(out)["result"], json.loads(out)["status"]) == (0, result, [status.name])
    assert words in err
    assert (Path("photo.deblurred.jpg").read_bytes() == Path("photo.jpg").read_bytes()) == (result == "unchanged")


@pytest.mark.parametrize(
    ("line", "code", "words"),
    [
        ("", 2, "name a photograph"),
        ("photo.png --kernal k.png", 2, "Did you mean: kernel"),
        ("photo.png --kernel_size 512", 2, "512"),
        ("photo.png --gamma 0.45", 2, "0.45"),
        ("photo.png --gamma nan", 2, "nan"),
        ("photo.png --kernel --compare", 2, "--kernel needs a value"),
        ("photo.png --crop 1,2,3", 2, "X,Y,W,H"),
        ("photo.png --kernel disc:2 --kernel_size 9", 2, "cannot go with --kernel"),
        ("photo.png --demo", 2, "its own photograph"),
        ("photo.png --method magic", 2, "learned, fast"),
        ("photo.png --params text.jpg", 2, "text.jpg"),
        ("photo.png --kernel absent.npy", 2, "absent.npy: No such file"),
        ("photo.png --kernel black.png", 2, "black.png: the kernel is all zero"),
        ("photo.png --output out.gif", 2, "must end in"),
        ("photo.png --save_kernel k.jpg", 2, "must end in"),
        ("photo.png black.png --output out.png", 2, "must name a folder"),
        ("absent.jpg", 1, "hqdeblur: absent.jpg: No such file"),
        ("text.jpg", 1, "hqdeblur: text.jpg: not a JPEG"),
        ("empty", 1, "holds no photographs"),
        ("photo.png --crop 30,0,8,8", 1, "does not lie inside the 32 x 24 image"),
        ("clear.png --output out.jpg", 1, "transparency"),
        ("photo.png --output text.jpg/out.png", 1, "cannot write in text.jpg"),
    ],
)
def test_mistakes_get_one_line_before_any_work(command, solver, line, code, words):
    save("black.png", np.zeros((3, 3), np.uint8))
    save("clear.png", np.zeros((3, 3, 4), np.uint8))
    Path("text.jpg").write_text("<html>")
    Path("empty").mkdir()
    before = files()
    found, out, err = command(line)
    assert (found, out, err.count("\n"), solver.calls, files()) == (code, "", 1, [], before)
    assert words in err


def test_a_full_disk_leaves_the_old_result_and_no_part_of_the_new(command, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    Path("photo.deblurred.png").write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", full)
    code, _, err = command("photo.png --overwrite")
    assert (code, err) == (1, "hqdeblur: photo.png: photo.deblurred.png: No space left on device\n")
    assert (files(), Path("photo.deblurred.png").read_bytes()) == (["photo.deblurred.png", "photo.png"], b"old")


SIGNAL_WHILE_WRITING = """
import os, signal, numpy, hqdeblur, hqdeblur.cli
hqdeblur.deblur = lambda image, *_, **__: hqdeblur.Restored(image / 255, numpy.eye(3), image[..., 0], 0.0, 0)
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
os.fsync = lambda descriptor: signal.raise_signal({})
hqdeblur.cli.run()
"""


@pytest.mark.skipif(os.name != "posix", reason="POSIX signals")
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGKILL"])
def test_a_signal_while_writing_leaves_no_output(command, name):
    script = SIGNAL_WHILE_WRITING.format(getattr(signal, name).value)
    process = subprocess.run([sys.executable, "-c", script, "photo.png"], capture_output=True, text=True)
    assert process.returncode == -getattr(signal, name) and "Traceback" not in process.stderr
    assert [file for file in files() if not (name == "SIGKILL" and file.endswith(".partial"))] == ["photo.png"]
    assert command(".")[1].startswith("photo.png -> ")


def test_help_lists_every_flag_without_importing_jax():
    process = subprocess.run(
        [sys.executable, "-Ximporttime", "-m", "hqdeblur", "--help"], capture_output=True, text=True
    )
    assert process.returncode == 0
    assert all(f"--{name}" in process.stdout for name in define_flags() if name != "h")
    assert not {"jax", "numpy", "PIL"} & set(process.stderr.split())


def test_the_manual_lists_every_flag_and_json_key():
    page = (Path(__file__).parents[1] / "docs" / "command.md").read_text(encoding="utf-8")
    assert [name for name in Options._fields[1:] if f"`--{name}" not in page] == []
    assert [name for name in Outcome._fields if f"`{name}`" not in page] == []
