"""Runs any solver on an image of any size, in overlapping tiles of one shape, on all local devices.

Each tile is a small photograph of its own. Its estimate is poor near a cut, so that part is dropped, and the rest of
the overlap is cross-faded, since a solver may pool statistics over its tile.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh, PartitionSpec

from hqdeblur.core.canvas import GUARD, LADDER, Canvas, Solution, Solver, ladder, placement

type Progress = Callable[[str, int, int], None]
type Box = tuple[slice, ...]
type Seam = tuple[np.ndarray, np.ndarray]  # a view of the result, and what to add to it

TILE = 1088  # a tile may always be as large as a square of this side: about 0.5 GB for `learned`
LONG = 32  # pixels: a longer kernel loses more at each cut, and gets larger tiles in proportion
MOST, LEAST = 2.2, 0.65  # such squares that the tiles on a device may hold together ...
CROWDING = 15.5e6  # ... less one for so many pixels of the image itself. This keeps 24 megapixels under 2 GB.
WHOLE = 0.9  # the share of the largest tile up to which an image stays whole
ALONE = 0.8  # one tile takes this share of the time of two at once
SHORT = 21  # pixels: up to this side of a kernel, a cut spoils the answer only within its radius
ROOMY = 2.2  # such squares that two tiles may hold on a GPU or TPU, where the image takes no room
FEEDERS = 8  # threads that prepare and deliver tiles, so that a GPU or TPU never waits for the host
FADE = 16  # pixels over which one tile gives way to the next


class Span(NamedTuple):
    """The rows, or the columns, that a tile reads, and the weight of its answer on each."""

    read: slice
    weight: np.ndarray


class Run(NamedTuple):
    """Rows or columns of the result, those of a tile's canvas that go there, and their weight."""

    target: slice
    source: slice
    weight: np.ndarray


class Plan(NamedTuple):
    """The tiles' canvas, and how many a device takes on at once. One alone often leaves a second core idle."""

    shape: tuple[int, int]
    at_once: int


def halo(kernel_side: int) -> int:
    """How far from a cut a tile's answer has half its weight. A long kernel needs more than its own side."""
    return FADE // 2 + min(kernel_side // 2 + max(kernel_side - SHORT, 0), kernel_side + FADE) + 1


def _reach(length: int, wanted: slice, kernel_side: int) -> tuple[int, int]:
    """The start and stop of what is read for `wanted`, of an axis of `length` pixels."""
    return max(wanted.start - halo(kernel_side) - FADE, 0), min(wanted.stop + halo(kernel_side) + FADE, length)


def _counts(length: int, wanted: slice, kernel_side: int) -> dict[int, int]:
    """For each canvas side that is worth a thought, how many tiles cover the axis."""
    start, stop = _reach(length, wanted, kernel_side)
    border, overlap = kernel_side + GUARD, 2 * halo(kernel_side)
    whole = ladder(stop - start + border)
    sides = [side for side in LADDER if border + overlap * 3 // 2 <= side < whole]
    return {side: math.ceil((stop - start - overlap) / (side - border - overlap)) for side in sides} | {whole: 1}


def _room(image_shape: tuple[int, ...], kernel_shape: tuple[int, ...]) -> float:
    """How many pixels the tiles on a device may hold together."""
    spare = max(MOST - math.prod(image_shape[:2]) / CROWDING, LEAST)
    return TILE**2 * min(max(*kernel_shape, LONG) ** 2 / LONG**2, spare)


def _sides(length: int, wanted: slice, kernel_side: int, stride: float) -> dict[int, int]:
    """`_counts`, up to the first side whose tiles are `stride` apart."""
    counts = _counts(length, wanted, kernel_side)
    enough = min(
        (side for side in counts if side - kernel_side - GUARD - 2 * halo(kernel_side) >= stride), default=None
    )
    return {side: count for side, count in counts.items() if side <= (enough or side)}


def plan(
    image_shape: tuple[int, ...],
    wanted: Box,
    kernel_shape: tuple[int, ...],
    stride: float = math.inf,
    on_cpu: bool = True,
) -> Plan:
    """The plan with which the work ends soonest, of those that memory and `stride` allow, or else the smallest."""
    rows, columns = (_sides(*axis, stride) for axis in zip(image_shape, wanted, kernel_shape))
    pixels = _room(image_shape, kernel_shape) if on_cpu else ROOMY * TILE**2
    if max(rows) * max(columns) <= WHOLE * max(pixels, TILE**2):  # cutting costs a little quality
        return Plan((max(rows), max(columns)), 1)
    most = max(pixels, TILE**2, min(rows) * min(columns))

    def cost(each: Plan) -> float:
        count = rows[each.shape[0]] * columns[each.shape[1]]
        pairs = count // 2 if each.at_once == 2 else 0
        return math.prod(each.shape) * (pairs + ALONE * (count - 2 * pairs))

    shapes = (shape for shape in itertools.product(rows, columns) if math.prod(shape) <= most)
    return min((Plan(shape, 2 if 2 * math.prod(shape) <= pixels else 1) for shape in shapes), key=cost)


def split(length: int, wanted: slice, kernel_side: int, side: int) -> list[Span]:
    """Covers `wanted`, of an axis of `length` pixels, with tiles whose canvases have this `side`."""
    (start, stop), count = _reach(length, wanted, kernel_side), _counts(length, wanted, kernel_side)[side]
    size = min(side - kernel_side - GUARD, stop - start)
    starts = np.linspace(start, stop - size, count).round().astype(int).tolist()
    cuts = [-math.inf, *((a + size + b) / 2 for a, b in itertools.pairwise(starts)), math.inf]
    spans = []
    for first, (before, after) in zip(starts, itertools.pairwise(cuts)):
        pixels = np.arange(first, first + size) + 0.5
        rise, fall = (np.clip((pixels - cut) / FADE + 0.5, 0, 1) for cut in (before, after))
        spans.append(Span(slice(first, first + size), (rise - fall).astype(np.float32)))
    return spans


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


def _stacked(*leaves: Any) -> np.ndarray:
    return np.stack(leaves) if len(leaves) > 1 else np.asarray(leaves[0])[None]


def _runs(span: Span, wanted: slice, placed: slice) -> list[Run]:
    """The wanted part of a span that lies at `placed` on its canvas: its flat middle, and its fades."""
    pixels = np.arange(span.read.start, span.read.stop)
    kind = (np.ceil(span.weight) + np.floor(span.weight)) * ((wanted.start <= pixels) & (pixels < wanted.stop))
    ends, offset = np.flatnonzero(np.diff(kind, prepend=-1, append=-1)), span.read.start - wanted.start
    return [
        Run(slice(a + offset, b + offset), slice(a + placed.start, b + placed.start), span.weight[a:b])
        for a, b in itertools.pairwise(ends)
        if kind[a]
    ]


def _deliver(total: Solution, wanted: Box, spans: Sequence[Span], tile: Solution) -> list[Seam]:
    """Writes the middle of a tile, which no other touches, into `total`, and returns what the seams still need."""
    inside, seams = placement(tuple(len(span.weight) for span in spans), tile.inliers.shape), []
    planes = [*np.broadcast_to(tile.latent, (len(total.latent), *tile.inliers.shape)), tile.inliers]
    for rows, columns in itertools.product(*map(_runs, spans, wanted, inside)):
        for whole, plane in zip([*total.latent, total.inliers], planes):
            target, values = whole[rows.target, columns.target], plane[rows.source, columns.source]
            if rows.weight[0] == columns.weight[0] == 1:
                target[:] = values
            else:
                seams.append((target, values * np.outer(rows.weight, columns.weight)))
    return seams


def solve_tiled(
    solve: Solver,
    params: Any,
    canvas_of: Callable[[Box, tuple[int, ...]], Canvas],
    finish: Callable[[Solution], Solution],
    image_shape: tuple[int, ...],
    kernel_shape: tuple[int, ...],
    wanted: Box,
    progress: Progress,
    stride: float = math.inf,
) -> Solution:
    """The solution on the rows and columns `wanted`, as NumPy arrays.

    Args:
        solve: the solver.
        params: its parameters.
        canvas_of: puts the given rows and columns of the image on a canvas of the given shape.
        finish: turns a tile's answer into the values that are blended.
        image_shape: (H, W) or (H, W, C).
        kernel_shape: sets the overlap.
        wanted: the part to solve for. Its surroundings are read too.
        progress: told how many tiles are done.
        stride: about how far apart tiles may be, if the kernel changes across the image.
    """
    on_cpu = jax.default_backend() == "cpu"
    shape, at_once = plan(image_shape, wanted, kernel_shape, stride, on_cpu)
    tiles = list(itertools.product(*(split(*axis) for axis in zip(image_shape, wanted, kernel_shape, shape))))
    devices = tuple(jax.local_devices()[: len(tiles)])
    batches = [tiles[i : i + len(devices)] for i in range(0, len(tiles), len(devices))]
    compiled = _compiled(solve, devices)
    params = jax.device_put(params) if len(batches) > 1 else params
    size = [part.stop - part.start for part in wanted]
    latent = np.zeros((*size, math.prod(image_shape[2:])), np.float32).transpose(2, 0, 1)  # in the user's order
    total = Solution(latent, np.zeros(size, np.float32))

    def run(batch: list[tuple[Span, ...]]) -> list[Seam]:
        canvases = [canvas_of(tuple(span.read for span in spans), shape) for spans in batch]
        canvases += canvases[-1:] * (len(devices) - len(batch))
        answers = jax.device_get(compiled(params, jax.tree.map(_stacked, *canvases)))
        finished = (finish(Solution(*answer)) for answer in zip(*answers))
        return [seam for spans, tile in zip(batch, finished) for seam in _deliver(total, wanted, spans, tile)]

    progress("deblurring", 0, len(tiles))
    threads = ThreadPoolExecutor(at_once if on_cpu else FEEDERS)
    try:
        for index, seams in enumerate(threads.map(run, batches)):  # in order, so that the sums round alike each time
            for target, values in seams:
                target += values
            progress("deblurring", min((index + 1) * len(devices), len(tiles)), len(tiles))
    finally:
        threads.shutdown(cancel_futures=True)
    return total
