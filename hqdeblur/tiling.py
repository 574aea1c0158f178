"""Runs any solver on an image of any size, in overlapping tiles of one shape, on all local devices.

Each tile is a small photograph of its own. Its estimate is poor near a cut, so that part is dropped, and the rest of
the overlap is cross-faded, since a solver may pool statistics over its tile.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from hqdeblur.core.canvas import GUARD, LADDER, Canvas, Solution, Solver, ladder, placement

Progress: TypeAlias = Callable[[str, int, int], None]
Box: TypeAlias = tuple[slice, ...]

TILE = 1080  # the largest canvas side, unless the kernel needs more; `learned` takes about 0.5 GB there
FADE = 32  # pixels over which one tile gives way to the next


class Span(NamedTuple):
    """The rows, or the columns, that a tile reads, and the weight of its answer on each."""

    read: slice
    weight: np.ndarray


def halo(kernel_side: int) -> int:
    """How far from a cut a tile's answer is dropped: its unknown surroundings matter for about a kernel's width."""
    return 16 + kernel_side


def split(length: int, wanted: slice, kernel_side: int) -> tuple[int, list[Span]]:
    """Covers `wanted`, of an axis of `length` pixels, at the least cost. Returns the canvas side and the spans."""
    margin, border = halo(kernel_side), kernel_side + GUARD
    start, stop = max(wanted.start - margin - FADE, 0), min(wanted.stop + margin + FADE, length)
    total, overlap = stop - start, 2 * margin + FADE
    largest = max(TILE, ladder(border + overlap * 3 // 2))
    if total + border <= largest:
        return ladder(total + border), [Span(slice(start, stop), np.ones(total, np.float32))]

    def count(side: int) -> int:
        return math.ceil((total - overlap) / (side - border - overlap))

    side = min((n for n in LADDER if border + overlap + FADE <= n <= largest), key=lambda n: n * count(n))
    size = side - border
    starts = np.linspace(start, stop - size, count(side)).round().astype(int).tolist()
    cuts = [-math.inf, *((a + size + b) / 2 for a, b in itertools.pairwise(starts)), math.inf]
    spans = []
    for first, (before, after) in zip(starts, itertools.pairwise(cuts)):
        pixels = np.arange(first, first + size) + 0.5
        rise, fall = (np.clip((pixels - cut) / FADE + 0.5, 0, 1) for cut in (before, after))
        spans.append(Span(slice(first, first + size), (rise - fall).astype(np.float32)))
    return side, spans


@functools.lru_cache(maxsize=32)
def _compiled(solve: Solver, devices: tuple[Any, ...]) -> Callable[[Any, Canvas], Solution]:
    """`solve` on a stack of canvases, one on each device."""

    def solve_one(params: Any, stack: Canvas) -> Solution:
        solution = Solution(*solve(params, jax.tree.map(lambda leaf: leaf[0], stack)))
        return jax.tree.map(lambda leaf: leaf[None], solution)

    if len(devices) == 1:
        return jax.jit(solve_one)
    mesh, shared, each = Mesh(np.array(devices), ("tiles",)), PartitionSpec(), PartitionSpec("tiles")
    return jax.jit(jax.shard_map(solve_one, mesh=mesh, in_specs=(shared, each), out_specs=each, check_vma=False))


def _add(total: Solution, wanted: Box, spans: Sequence[Span], tile: Solution) -> None:
    """Adds a tile's weighted answer to the part of `total` that it covers."""
    inside = placement(tuple(len(span.weight) for span in spans), tile.inliers.shape)
    target, source, weights = [], [], []
    for part, span, placed in zip(wanted, spans, inside):
        start = max(part.start, span.read.start)
        pixels = slice(start, max(start, min(part.stop, span.read.stop)))
        target.append(_shift(pixels, -part.start))
        source.append(_shift(pixels, placed.start - span.read.start))
        weights.append(span.weight[_shift(pixels, -span.read.start)])
    weight = np.outer(*weights)
    for whole, piece in zip(total, tile):
        whole[..., *target] += piece[..., *source] * weight


def _shift(part: slice, by: int) -> slice:
    return slice(part.start + by, part.stop + by)


def solve_tiled(
    solve: Solver,
    params: Any,
    canvas_of: Callable[[Box, tuple[int, ...]], Canvas],
    image_shape: tuple[int, ...],
    kernel_shape: tuple[int, ...],
    wanted: Box,
    progress: Progress,
) -> Solution:
    """The solution on the rows and columns `wanted`, as NumPy arrays.

    Args:
        solve: the solver.
        params: its parameters.
        canvas_of: puts the given rows and columns of the image on a canvas of the given shape.
        image_shape: (H, W) or (H, W, C).
        kernel_shape: sets the overlap.
        wanted: the part to solve for. Its surroundings are read too.
        progress: told how many tiles are done.
    """
    shape, axes = zip(*(split(*axis) for axis in zip(image_shape, wanted, kernel_shape)))
    tiles = list(itertools.product(*axes))
    devices = tuple(jax.local_devices()[: len(tiles)])
    batches = [tiles[i : i + len(devices)] for i in range(0, len(tiles), len(devices))]

    compiled = _compiled(solve, devices)

    def run(batch: list[tuple[Span, ...]]) -> Solution:
        canvases = [canvas_of(tuple(span.read for span in spans), shape) for spans in batch]
        canvases += canvases[-1:] * (len(devices) - len(batch))
        return jax.device_get(compiled(params, jax.tree.map(lambda *leaves: np.stack(leaves), *canvases)))

    size = [part.stop - part.start for part in wanted]
    latent = np.zeros((*size, math.prod(image_shape[2:])), np.float32).transpose(2, 0, 1)  # in the user's order
    total = Solution(latent, np.zeros(size, np.float32))
    progress("deblurring", 0, len(tiles))
    threads = ThreadPoolExecutor(1)  # the devices work on the next batch while this thread blends the last
    try:
        for index, (batch, finished) in enumerate(zip(batches, threads.map(run, batches))):
            for spans, *answer in zip(batch, *finished):
                _add(total, wanted, spans, Solution(*answer))
            progress("deblurring", index * len(devices) + len(batch), len(tiles))
    finally:
        threads.shutdown(cancel_futures=True)
    return total
