"""Time through each interface, beside scikit-image on the same image. Run it on an idle machine."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from skimage import data, restoration

import hqdeblur
from experiments.support import display
from experiments.support.harness import Row, Run, launch
from hqdeblur import kernels
from hqdeblur.methods import METHODS
from hqdeblur.metrics import psnr
from hqdeblur.training import degrade

KERNEL = kernels.reframe(kernels.shake(np.random.default_rng(0), 15), (21, 21))
ALL = [name for name in METHODS if not name.startswith("cascade") or name == "cascade-gaussian"]
MAIN = ["learned", "fast", "cascade-gaussian", "em"]
SIZES = {(280, 280): ALL, (864, 1152, 3): MAIN}
QUICK_SIZES = {(80, 80): ["fast"]}
BATCH = 4


def _photograph(shape: tuple[int, ...]) -> tuple[np.ndarray, ...]:
    """A mirrored mosaic of a public-domain photograph, blurred and with 1% noise, and its truth."""
    scene = np.pad(data.astronaut(), [(0, shape[0]), (0, shape[1]), (0, 0)], "reflect")[
        : shape[0] + 20, : shape[1] + 20
    ]
    scene = (scene if len(shape) == 3 else scene.mean(2)) / 255
    return degrade.degrade(scene, KERNEL, degrade.Sensor(gaussian=0.01), np.random.default_rng(0))


def _timed(function: Callable[..., Any], *arguments: Any) -> tuple[float, float, Any]:
    """Seconds of the first call, the least of three later ones (one, if slow), and the result."""
    seconds: list[float] = []
    while len(seconds) < 2 or (len(seconds) < 4 and seconds[-1] < 1):
        started = time.perf_counter()
        result = jax.block_until_ready(function(*arguments))
        seconds.append(time.perf_counter() - started)
    return seconds[0], min(seconds[1:]), result


def _by_channel(function: Callable[..., np.ndarray], setting: float) -> Callable[[np.ndarray], np.ndarray]:
    def run(image: np.ndarray) -> np.ndarray:
        return np.dstack(
            [function(plane, KERNEL, setting) for plane in np.atleast_3d(image).transpose(2, 0, 1)]
        ).squeeze()

    return run


def _command(image: np.ndarray) -> None:
    with tempfile.TemporaryDirectory() as folder:
        hqdeblur.write_image(Path(folder, "photo.png"), degrade.quantise(image))
        subprocess.run([sys.executable, "-m", "hqdeblur", Path(folder, "photo.png")], check=True, capture_output=True)


def _rows(shape: tuple[int, ...], methods: list[str]) -> list[Row]:
    blurred, sharp = _photograph(shape)
    batch = jax.jit(jax.vmap(lambda image: hqdeblur.deblur(image, KERNEL, method="fast").image))
    entries = {
        "scikit-image richardson_lucy, 50 iterations": _by_channel(restoration.richardson_lucy, 50),
        "scikit-image wiener": _by_channel(restoration.wiener, 0.01),
        **{name: lambda image, name=name: hqdeblur.deblur(image, KERNEL, method=name).image for name in methods},
        "estimate_kernel": hqdeblur.estimate_kernel,
        "the command, blind": _command,
    }
    times = {name: _timed(function, blurred) for name, function in entries.items()}
    if len(shape) == 2:
        first, warm, results = _timed(batch, np.stack([blurred] * BATCH))
        times[f"fast, each of a vmap of {BATCH}"] = first, warm / BATCH, results[0]
    peer = next(iter(times.values()))[1]
    return [
        {
            "image": " x ".join(map(str, shape)),
            "what": name,
            "first call, s": first,
            "later, s": warm,
            "of richardson_lucy": warm / peer,
            "PSNR": float(psnr(np.clip(result, 0, 1), sharp)) if np.shape(result) == shape else "",
        }
        for name, (first, warm, result) in times.items()
    ]


def experiment(run: Run) -> None:
    sizes = SIZES if run.data else QUICK_SIZES
    tables = [_rows(shape, methods) for shape, methods in sizes.items()]
    display.write_table(run, "benchmark", "Time", [row for table in tables for row in table])
    figure, (grid,) = display.panels(1, len(sizes), 6)
    for axes, table in zip(grid, tables):
        for row in (row for row in table if row["PSNR"]):
            axes.semilogx(row["later, s"], row["PSNR"], "o")
            axes.annotate(row["what"], (row["later, s"], row["PSNR"]), fontsize=7)
        axes.set(title=table[0]["image"], xlabel="seconds", ylabel="PSNR (dB)")
    figure.savefig(run.path("benchmark.png"))


if __name__ == "__main__":
    launch(experiment)
