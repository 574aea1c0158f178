"""One measurement of the benchmark: a method, through an interface, on a photograph that waits in a folder."""

import os
import resource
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
from hqdeblur import kernels
from hqdeblur.metrics import aligned_psnr, psnr
from hqdeblur.training import degrade

INTERFACES = ("function", "vmap", "command")
PEERS = {"skimage richardson_lucy": (restoration.richardson_lucy, 50), "skimage wiener": (restoration.wiener, 0.01)}
BLIND = "blind"
BATCH = 4
SLOW = 40  # seconds
SCORED = np.s_[:1000, :1000]


def prepare(folder: Path, shape: tuple[int, ...], side: int) -> None:
    """Writes a mirrored mosaic of a public-domain photograph, blurred and with 1% noise, its kernel and its truth."""
    kernel = kernels.reframe(kernels.shake(np.random.default_rng(0), side - 6), (side, side))
    scene = data.astronaut() if len(shape) == 3 else data.astronaut().mean(2)
    scene = np.pad(scene, [(0, n + side) for n in shape[:2]] + [(0, 0)] * (len(shape) - 2), "reflect")
    scene = scene[: shape[0] + side - 1, : shape[1] + side - 1].astype(np.float32) / 255
    blurred, sharp = degrade.degrade(scene, kernel, degrade.Sensor(gaussian=0.01), np.random.default_rng(0))
    hqdeblur.write_image(folder / "photo.tif", degrade.quantise(blurred))
    np.save(folder / "kernel.npy", kernel)
    np.save(folder / "sharp.npy", sharp[SCORED])


def _command(folder: Path, method: str) -> Callable[[], Any]:
    """The command in a new process. Its first run has an empty cache."""
    command = [sys.executable, "-m", "hqdeblur", "photo.tif", "--overwrite"]
    command += [] if method == BLIND else ["--kernel=kernel.npy", f"--method={method}"]
    environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
    return lambda: subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)


def _function(folder: Path, interface: str, method: str) -> Callable[[], Any]:
    image, kernel = hqdeblur.read_image(folder / "photo.tif").pixels / np.float32(255), np.load(folder / "kernel.npy")

    def restore(image: np.ndarray) -> Any:
        return hqdeblur.deblur(image, kernel, method=method).image

    if method in PEERS:
        peer, setting = PEERS[method]
        planes = np.atleast_3d(image).transpose(2, 0, 1)
        return lambda: np.dstack([peer(plane, kernel, setting) for plane in planes]).squeeze()
    if method == "estimate_kernel":
        return lambda: hqdeblur.estimate_kernel(image)
    if interface == "function":
        return lambda: restore(image)
    batched, batch = jax.jit(jax.vmap(restore)), np.stack([image] * BATCH)
    return lambda: np.asarray(batched(batch))[0]


def measure(folder: Path, interface: str, method: str) -> dict[str, float]:
    """Seconds of the first call and of the quickest later one, the peak memory in GB, and the PSNR."""
    call = _command(folder, method) if interface == "command" else _function(folder, interface, method)
    seconds: list[float] = []
    for limit in (SLOW, 1, 1, 0):  # a call is repeated if it took less than this
        result, started = None, time.perf_counter()
        result = call()
        seconds.append(time.perf_counter() - started)
        if seconds[-1] >= limit:
            break
    usage = resource.getrusage(resource.RUSAGE_CHILDREN if interface == "command" else resource.RUSAGE_SELF)
    figures = {"first": seconds[0], "seconds": min(seconds) / (BATCH if interface == "vmap" else 1)}
    figures["memory"] = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
    if method == "estimate_kernel":
        return figures
    if interface == "command":
        result = hqdeblur.read_image(folder / "photo.deblurred.tif").pixels / np.float32(255)
    score = aligned_psnr if method == BLIND else psnr
    return figures | {"psnr": float(score(np.clip(np.asarray(result)[SCORED], 0, 1), np.load(folder / "sharp.npy")))}
