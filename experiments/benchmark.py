"""Time and peak memory through each interface, beside scikit-image on the same image. Run it on an idle machine.

Each measurement has a process of its own, so a first call compiles everything that it needs.
"""

import multiprocessing
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from experiments.support import display, timing
from experiments.support.harness import Row, Run, launch, read_csv, write_csv
from experiments.support.timing import BLIND, PEERS
from hqdeblur.methods import METHODS

EVERY = [name for name in METHODS if not name.startswith("cascade") or name == "cascade-gaussian"]
MAIN = ["learned", "fast", "cascade-gaussian", "em"]


class Size(NamedTuple):
    """A photograph's shape and its kernel's side, and the methods that each interface is timed with there."""

    shape: tuple[int, ...]
    kernel: int
    function: list[str]
    command: list[str]
    vmap: list[str]


SIZES = [
    Size((280, 280), 21, [*PEERS, *EVERY, "estimate_kernel"], [*EVERY, BLIND], EVERY),
    Size((864, 1152, 3), 21, [*PEERS, *MAIN, "estimate_kernel"], [BLIND], []),
    Size((1500, 2000, 3), 21, [*PEERS, *MAIN, "estimate_kernel"], [], []),
    Size((1500, 2000), 75, [*PEERS, "learned", "fast", "estimate_kernel"], [], []),
    Size((4000, 6000, 3), 21, [*PEERS, "fast"], [BLIND], []),
]
QUICK_SIZES = [Size((80, 80), 9, [*PEERS, "tv-l2"], ["tv-l2"], ["tv-l2"])]


def _measure(run: Run, sizes: list[Size]) -> list[Row]:
    path, rows = run.path("benchmark.csv"), []
    kept, processes = read_csv(path), multiprocessing.get_context("forkserver")  # whose memory starts from nothing
    for size in sizes:
        image = f"{' x '.join(map(str, size.shape))}, {size.kernel}-px kernel"
        keys = [(image, interface, method) for interface in timing.INTERFACES for method in getattr(size, interface)]
        with tempfile.TemporaryDirectory() as folder:
            timing.prepare(Path(folder), size.shape, size.kernel)
            for key in tqdm([key for key in keys if key not in kept], image):
                with ProcessPoolExecutor(1, processes) as process:
                    figures = process.submit(timing.measure, Path(folder), *key[1:]).result()
                kept[key] = dict(zip(("set", "case", "method"), key)) | figures
                write_csv(path, kept.values())
        rows += [kept[key] | {"multiple": kept[key]["seconds"] / kept[keys[0]]["seconds"]} for key in keys]
    return rows


def _plot(run: Run, rows: list[Row]) -> None:
    images = list(dict.fromkeys(row["set"] for row in rows))
    figure, grid = display.panels(-(-len(images) // 3), min(len(images), 3), 5)
    for axes in grid.flat[len(images) :]:
        axes.axis("off")
    for axes, image in zip(grid.flat, images):
        for row in rows:
            if row["set"] == image and "psnr" in row and (row["case"] == "function" or row["method"] == BLIND):
                axes.semilogx(row["seconds"], row["psnr"], "o")
                axes.annotate(row["method"], (row["seconds"], row["psnr"]), (4, 2), textcoords="offset points", size=7)
        axes.set(title=image, xlabel="seconds", ylabel="PSNR (dB)")
        axes.margins(0.2, 0.05)
    figure.savefig(run.path("benchmark.png"))


def experiment(run: Run) -> None:
    rows = _measure(run, SIZES[: run.count] if run.data else QUICK_SIZES)
    columns = {
        "set": "image",
        "case": "interface",
        "method": "method",
        "first": "first call, s",
        "seconds": "later, s",
        "multiple": "of richardson_lucy",
        "memory": "peak, GB",
        "psnr": "PSNR",
    }
    table = display.markdown(list(columns.values()), [[row.get(field, "") for field in columns] for row in rows])
    notes = f"A call of over {timing.SLOW} s is not repeated. For `vmap`, later times are for each of {timing.BATCH}."
    display.write_page(run, "benchmark", "# Time and memory", notes, table)
    _plot(run, rows)


if __name__ == "__main__":
    launch(experiment)
