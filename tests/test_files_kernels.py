"""Kernels as people save them."""

import sys

import h5py
import imagecodecs
import numpy as np
import pytest
import scipy.io
from PIL import Image

from hqdeblur import kernels, read_kernel, write_kernel

COUNTS = np.array([[0, 15, 30, 0], [45, 255, 0, 0], [0, 0, 105, 60]])  # no symmetry, so that a turn would show
KERNEL = COUNTS / COUNTS.sum()


def save_matlab_73(path, **variables):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, value in variables.items():
            file.create_dataset(name, data=np.atleast_2d(value).T).attrs["MATLAB_class"] = np.bytes_("double")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\x02IM")


CONTAINERS = {
    "k.npz": lambda path, **variables: np.savez_compressed(path, **variables),
    "k4.mat": lambda path, **variables: scipy.io.savemat(path, variables, format="4"),
    "k7.mat": lambda path, **variables: scipy.io.savemat(path, variables, do_compression=True),
    "k73.mat": save_matlab_73,
}


@pytest.mark.parametrize(
    "samples",
    [
        COUNTS.astype(np.uint8),
        COUNTS.astype(np.uint16) * 200,
        np.dstack([COUNTS] * 3).astype(np.uint8),
        np.dstack([np.full_like(COUNTS, 255), COUNTS]).astype(np.uint8),
    ],
    ids=["8-bit", "16-bit", "RGB", "white on transparent"],
)
def test_pictures_of_any_scale_give_one_kernel(tmp_path, samples):
    (tmp_path / "k.PNG").write_bytes(imagecodecs.png_encode(samples))
    np.testing.assert_allclose(read_kernel(tmp_path / "k.PNG"), KERNEL, atol=1e-7)


def test_pictures_that_would_be_misread_are_refused(tmp_path):
    framed = np.pad(COUNTS, 3).astype(np.uint8)
    Image.fromarray(255 - framed).save(tmp_path / "ink.png")
    with pytest.raises(ValueError, match="invert"):
        read_kernel(tmp_path / "ink.png")
    Image.fromarray(np.dstack([framed, framed, 255 - framed])).save(tmp_path / "plot.png")
    with pytest.raises(ValueError, match="in colour"):
        read_kernel(tmp_path / "plot.png")
    Image.new("L", (5, 5), 255).save(tmp_path / "box.png")
    np.testing.assert_allclose(read_kernel(tmp_path / "box.png"), 1 / 25)


@pytest.mark.parametrize(
    "data",
    [
        b"0 .5 0\n.25 .25 0",
        b"\xef\xbb\xbf0,0.5,0\r\n\r\n0.25,0.25,0\r\n,,\r\n",
        b"0\t2\t0\t\r1\t1\t0\t\r",
        b"   0.0000000e+00   5.0000000e-01   0.0000000e+00\n   2.5000000e-01   2.5000000e-01   0.0000000e+00\n",
        b"sep=;\n0;0,5;0\n0,25;0,25;0\n",
        b'"0", "0,5", "0"\n"0,25", "0,25", "0"\n',
        b"# measured at f/2, 50 \xb5m\n0, 2, 0,\n1, 1, 0,\n",
        "0\t0.5\t0\r\n0.25\t0.25\t0\r\n".encode("utf-16"),
    ],
)
def test_text_as_people_save_it(tmp_path, data):
    (tmp_path / "k.dlm").write_bytes(data)
    assert read_kernel(tmp_path / "k.dlm").tolist() == [[0, 0.5, 0], [0.25, 0.25, 0]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no numbers"),
        ("1 2 3\n\n4 5\n", "line 3 has 2 numbers, but line 1 has 3"),
        ("My kernel\n1 2\n", "line 1: 'My' is not a number"),
        ("1,2\n#DIV/0!,2\n", "line 2: '#DIV/0!' is not a number"),
        ("1,,2\n", "line 1: a cell is empty"),
        ("1\t\t\n\t1\t\n\t\t1\n", "line 2: a cell is empty"),
        ("1,234;2\n", "decimals or thousands"),
        ("0,25\n0,5\n0,25\n", "one column with decimal commas"),
        ("0,1,2\n0.1,0.2,0.1\n0.2,0.3,0.1\n", "line 1 numbers the columns"),
        ("0,0.1,0.1\n1,0.2,0.3\n2,0.1,0.2\n", "the first column numbers the rows"),
        ("0 0\n0 0\n", "all zero"),
        ("1 nan\n", "NaN"),
    ],
)
def test_text_that_is_wrong_or_ambiguous_names_the_cause(tmp_path, text, message):
    (tmp_path / "k.txt").write_text(text)
    with pytest.raises(ValueError, match=rf"k\.txt: .*{message}"):
        read_kernel(tmp_path / "k.txt")


def test_small_negative_entries_are_kept(tmp_path):
    np.save(tmp_path / "k.npy", [-0.01, 1.02, -0.01])
    np.testing.assert_allclose(read_kernel(tmp_path / "k.npy"), [[-0.01, 1.02, -0.01]], rtol=1e-6)


@pytest.mark.parametrize("name", CONTAINERS)
def test_the_kernel_is_found_among_variables(tmp_path, name):
    path, save = tmp_path / name, CONTAINERS[name]
    save(path, f=KERNEL, sigma=0.01)
    np.testing.assert_allclose(read_kernel(path), KERNEL, rtol=1e-6)
    save(path, blurred=np.ones((9, 9)), PSF=KERNEL)
    np.testing.assert_allclose(read_kernel(path), KERNEL, rtol=1e-6)
    save(path, f=KERNEL, x=np.ones((9, 9)))
    with pytest.raises(ValueError, match=f"holds f, x; name the kernel, as in {name}:f"):
        read_kernel(path)
    np.testing.assert_allclose(read_kernel(f"{path}:f"), KERNEL, rtol=1e-6)


def test_matlab_73_without_its_extra(tmp_path, monkeypatch):
    save_matlab_73(tmp_path / "k.mat", k=KERNEL)
    monkeypatch.setitem(sys.modules, "h5py", None)
    with pytest.raises(ImportError, match=r"pip install 'hqdeblur\[matlab\]'"):
        read_kernel(tmp_path / "k.mat")


@pytest.mark.parametrize("name", ["k.png", "k.npy", *CONTAINERS])
def test_a_kernel_past_the_limit_is_refused_from_its_header(tmp_path, name):
    path, wide = tmp_path / name, np.ones((3, 512), np.uint8)
    if name in CONTAINERS:
        CONTAINERS[name](path, k=wide)
    elif name == "k.npy":
        np.save(path, wide)
    else:
        Image.fromarray(wide).save(path)
    with pytest.raises(ValueError, match="is 512 x 3 px, past the limit of 511"):
        read_kernel(path)


@pytest.mark.parametrize("suffix", [".npy", ".png", ".tif", ".txt", ".csv", ".mat"])
def test_saved_kernels_come_back(tmp_path, suffix):
    rng = np.random.default_rng(0)
    for shape in [(1, 1), (1, 5), (5, 1), (4, 7), (31, 31)]:
        kernel = rng.random(shape) ** 4
        write_kernel(tmp_path / f"k{suffix}", kernel, overwrite=True)
        tolerance = {"atol": 2e-5} if suffix == ".png" else {"rtol": 3e-7}
        np.testing.assert_allclose(read_kernel(tmp_path / f"k{suffix}"), kernel / kernel.sum(), **tolerance)
    with pytest.raises(FileExistsError):
        write_kernel(tmp_path / f"k{suffix}", kernel)


def test_described_kernels():
    np.testing.assert_allclose(read_kernel("line:15,30"), kernels.line(15, 30), atol=1e-7)
    np.testing.assert_allclose(read_kernel("Disk:4"), kernels.disc(4), atol=1e-7)
    np.testing.assert_allclose(read_kernel("gaussian:1.5"), kernels.gaussian(1.5), atol=1e-7)


@pytest.mark.parametrize("text", ["line", "line:", "disc:1,2", "motion:5", "disc:-1", "gaussian:nan", "line:1e9,0"])
def test_wrong_descriptions(text):
    with pytest.raises(ValueError, match=f"^{text}: (a kernel is a file, line:|the .* must be positive)"):
        read_kernel(text)


@pytest.mark.parametrize("name", ["k.npy", "k.txt", "k.npz", "k7.mat", "k73.mat"])
def test_damaged_files_give_a_kernel_or_one_plain_line(tmp_path, name):
    path, rng = tmp_path / name, np.random.default_rng(0)
    if name in CONTAINERS:
        CONTAINERS[name](path, k=KERNEL)
    else:
        write_kernel(path, KERNEL)
    whole = np.fromfile(path, np.uint8)
    for trial in range(40):
        data = whole[: rng.integers(len(whole))] if trial % 2 else np.where(rng.random(len(whole)) < 0.01, 0xA5, whole)
        data.tofile(path)
        try:
            assert read_kernel(path).sum() == pytest.approx(1)
        except ValueError as error:
            assert str(error).startswith(f"{path}: ") and "\n" not in str(error)
