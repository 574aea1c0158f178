"""Markdown tables and plots."""

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from experiments.support.harness import Row, Run, column, write_csv
from hqdeblur.files.atomic import write_whole


def markdown(header: Sequence[str], body: Iterable[Sequence[Any]]) -> str:
    """A table, with floats to two places and text kept as text."""

    def line(cells: Sequence[Any]) -> str:
        texts = (f"{cell:.2f}" if isinstance(cell, float | np.floating) else str(cell) for cell in cells)
        return "| " + " | ".join(re.sub(r"[\\|<>*`\[\]]", r"\\\g<0>", " ".join(text.split())) for text in texts) + " |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, body)])


def scores(rows: Sequence[Row]) -> str:
    """Mean PSNR / SSIM, with a row for each set and a column for each method."""
    sets, methods = (list(dict.fromkeys(row[key] for row in rows)) for key in ("set", "method"))

    def cell(**where: str) -> str:
        ssim = column(rows, "ssim", **where)
        return f"{column(rows, 'psnr', **where).mean():.2f}" + (f" / {ssim.mean():.3f}" if ssim.size else "")

    counts = {name: len(column(rows, "psnr", set=name, method=methods[0])) for name in sets}
    return markdown(
        ["set", "cases", *methods], [[s, counts[s], *(cell(set=s, method=m) for m in methods)] for s in sets]
    )


def write_page(run: Run, name: str, *paragraphs: str) -> None:
    """Writes `name`.md, and prints it."""
    notice = [] if run.data else ["A quick run on stand-in cases: these figures only show that the script works."]
    text = "\n\n".join([*paragraphs, *notice]) + "\n"
    write_whole(run.path(f"{name}.md"), text.encode(), overwrite=True)
    print(text)


def write_table(run: Run, name: str, title: str, rows: Sequence[Row]) -> None:
    """Writes the same rows as `name`.csv and `name`.md."""
    write_csv(run.path(f"{name}.csv"), rows)
    write_page(run, name, f"# {title}", markdown(list(rows[0]), [list(row.values()) for row in rows]))


def panels(rows: int, columns: int, side: float = 2.8) -> tuple[Figure, np.ndarray]:
    """A figure with a grid of axes."""
    figure = Figure((side * columns, side * rows), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def show(axes: Any, image: np.ndarray, title: str, limits: tuple[float, float] = (0, 1)) -> None:
    """Draws a picture."""
    axes.imshow(np.clip(image, *limits), "gray", vmin=limits[0], vmax=limits[1])
    axes.set_title(title, fontsize=9, parse_math=False)
    axes.axis("off")


def gallery(run: Run, name: str, rows: Sequence[Mapping[str, np.ndarray]]) -> None:
    """Writes `name`.png: rows of titled pictures."""
    figure, grid = panels(len(rows), max(map(len, rows)))
    for axes in grid.flat:
        axes.axis("off")
    for row, pictures in zip(grid, rows):
        for axes, (title, image) in zip(row, pictures.items()):
            show(axes, image, title)
    figure.savefig(run.path(f"{name}.png"), dpi=130)


def plot_scores(run: Run, name: str, rows: Sequence[Row]) -> None:
    """Writes `name`.png: each method's mean PSNR on each set."""
    figure, ((axes,),) = panels(1, 1, 6)
    sets, methods = (list(dict.fromkeys(row[key] for row in rows)) for key in ("set", "method"))
    for method in methods:
        axes.plot(sets, [column(rows, "psnr", set=name, method=method).mean() for name in sets], "o:", label=method)
    axes.set_ylabel("PSNR (dB)")
    axes.legend()
    figure.savefig(run.path(f"{name}.png"))
