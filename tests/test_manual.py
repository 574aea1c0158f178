"""Runs the notebooks, and every `sh` and `python` block of the README and the docs, as written."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from pictures import photograph, scene, shake
from PIL import Image

from hqdeblur.metrics import aligned_psnr

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[1]
PAGES = [
    path
    for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if re.search("```(sh|python)", path.read_text("utf-8"))
]
KERNEL = shake(12, seed=4)
BLURRED, SHARP = photograph(scene(200, 260, colour=True), KERNEL, 0.005)


@pytest.fixture
def folder(tmp_path):
    """A copy of the project that holds the files that the examples name."""
    ignored = shutil.ignore_patterns(".*", "__pycache__", "data", "runs", "dist")
    work = shutil.copytree(ROOT, tmp_path / "work", ignore=ignored)
    for name in ("shoot", "sharp"):
        (work / name).mkdir()
    for name, image in [
        ("photo.jpg", BLURRED),
        ("shoot/a.jpg", BLURRED),
        ("shoot/b.jpg", BLURRED),
        ("sharp/a.jpg", SHARP),
    ]:
        Image.fromarray(np.uint8(np.round(255 * image))).save(work / name, quality=98)
    Image.fromarray(np.uint8(np.round(255 * KERNEL / KERNEL.max()))).save(work / "kernel.png")
    return work


@pytest.mark.parametrize("page", PAGES, ids=lambda path: path.name)
def test_the_examples_run_and_sharpen(page, folder):
    blocks = re.findall(r"```(sh|python)\n(.*?)```", page.read_text("utf-8"), re.S)
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    environment["PYTEST_ADDOPTS"] = (
        "-k test_kernels"  # the README's test command starts, but does not repeat, the suite
    )
    for language, code in blocks:
        if language == "sh":
            subprocess.run(["bash", "-ec", code], cwd=folder, env=environment, check=True)
    program = "\n".join(code for language, code in blocks if language == "python")
    subprocess.run([sys.executable, "-c", program], cwd=folder, env=environment, check=True)
    for path in folder.glob("**/*.deblurred.jpg"):
        with Image.open(path) as image:
            result = np.asarray(image) / 255
        if result.shape == SHARP.shape:
            assert aligned_psnr(result, SHARP) > aligned_psnr(BLURRED, SHARP), path


@pytest.mark.parametrize("path", sorted(ROOT.glob("experiments/notebooks/*.ipynb")), ids=lambda path: path.name)
def test_the_notebook_runs_and_draws(path, tmp_path):
    subprocess.run([sys.executable, "-m", "jupyter", "execute", shutil.copy(path, tmp_path), "--inplace"], check=True)
    assert "image/png" in (tmp_path / path.name).read_text("utf-8")
