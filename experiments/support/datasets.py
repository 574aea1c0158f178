"""Builds test cases from the files in data_specs/."""

import functools
import itertools
import re
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.io
import skimage.data
from PIL import Image
from scipy import ndimage

from hqdeblur import kernels
from hqdeblur.training import degrade

SPECS = Path(__file__).parents[2] / "data_specs"
STRIDE = 41  # cases are visited at this stride, so that the first few are spread over the set
QUICK_SIDE, QUICK_COUNT = 80, 2
POSES = 80


class Case(NamedTuple):
    """Floats on the scale 0..1. A set that lacks the kernel or the truth has None. `reach` is how far to align."""

    name: str
    blurred: np.ndarray
    kernel: Any
    sharp: Any
    reach: int = 0


def spec_of(name: str) -> dict[str, Any]:
    """The spec that defines the set `name`: one of its noises, or the file itself."""
    known = {}
    for path in sorted(SPECS.glob("*.toml")):
        spec = tomllib.loads(path.read_text("utf-8"))
        known |= dict.fromkeys(spec.get("noise", [path.stem]), spec)
    if name not in known:
        raise ValueError(f"there is no set {name!r}: choose from {', '.join(known)}")
    return known[name]


def _find(data: Path, spec: dict[str, Any], key: str) -> list[Path]:
    patterns = [spec[key]] if isinstance(spec[key], str) else spec[key]
    for pattern in patterns:
        if found := sorted(data.glob(pattern)):
            return found
    source = " ".join(spec["source"].split())
    raise FileNotFoundError(
        f"{data} holds no {patterns[0]}. {source} Credit: {spec['credit']}. Terms: {spec['terms']}."
    )


def _read(path: Path | str, grey: bool = False) -> np.ndarray:
    with Image.open(path) as image:
        return np.asarray(image.convert("L" if grey else "RGB"), np.float32) / 255


def _capture(path: Path) -> tuple[np.ndarray, ...]:
    """(blurred, kernel, sharp) of one of Levin's files. The authors' own hold a correlation filter."""
    if path.suffix == ".mat":
        arrays = scipy.io.loadmat(path)
        parts = arrays["y"], arrays["f"][::-1, ::-1], arrays["x"]
    else:
        with np.load(path) as arrays:
            parts = arrays["blurred"], arrays["kernel"], arrays["sharp"]
    return np.float32(parts[0]), np.float32(kernels.normalise(parts[1])), np.float32(parts[2])  # type: ignore[return-value]


def _kernels_in(path: Path) -> list[np.ndarray]:
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return [arrays[name] for name in sorted(arrays)]
    return [scipy.io.loadmat(path)["f"] if path.suffix == ".mat" else np.loadtxt(path)]


def through_camera(scene: np.ndarray, kernel: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Blur in linear light with lamps at 11 times white, then shot noise, clipping, gamma and JPEG."""
    blurred, sharp = degrade.valid_blur(scene**2.2 + 10 * np.clip((scene - 0.9) / 0.1, 0, 1) ** 2, kernel)
    blurred = blurred + np.sqrt(np.clip(blurred, 0, 1) / 5000) * rng.standard_normal(blurred.shape)
    developed = degrade.through_jpeg(degrade.quantise(np.clip(blurred, 0, 1) ** (1 / 2.2)), 92)
    return developed.astype(np.float32) / 255, np.minimum(sharp, 1) ** (1 / 2.2)


def through_roll(scene: np.ndarray, degrees: float, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The mean of a grey scene, enlarged, over a smooth path that also rolls by `degrees`, with 0.5% noise."""
    sharp = ndimage.zoom(scene, 1.4).clip(0, 1)
    poses = ndimage.gaussian_filter1d(rng.normal(size=(POSES, 3)), POSES / 9, axis=0).cumsum(0)
    poses -= poses.mean(0)
    shifts = poses[:, :2] * rng.uniform(8, 24) / np.ptp(poses[:, :2], axis=0).max()
    turned = (
        ndimage.rotate(sharp, angle, reshape=False, order=1) for angle in poses[:, 2] * degrees / np.ptp(poses[:, 2])
    )
    blurred = sum(ndimage.shift(each, shift, order=1) for each, shift in zip(turned, shifts)) / POSES
    noisy, inside = degrade.quantise(blurred + 0.005 * rng.standard_normal(sharp.shape)), np.s_[32:-32, 32:-32]
    return noisy[inside] / np.float32(255), sharp[inside]


def _blur(name: str, scene: np.ndarray, kernel: np.ndarray, noise: str, crop: int | None, seed: int) -> Case:
    if crop:
        sides = [crop + side - 1 for side in kernel.shape]
        scene = scene[tuple(slice((n - side) // 2, (n - side) // 2 + side) for n, side in zip(scene.shape, sides))]
    rng = np.random.default_rng(seed)
    if noise == "camera":
        blurred, sharp = through_camera(scene, kernel, rng)
    else:
        blurred, sharp = degrade.degrade(scene, kernel, degrade.parse_noise(noise)[0], rng)
    return Case(name, blurred, kernel, sharp)


def _synthetic(spec: dict[str, Any], data: Path, noise: str) -> list[Callable[[], Case]]:
    scenes = _find(data, spec, "scenes")
    if "shakes" in spec:
        rng, (least, greatest) = np.random.default_rng(spec["seed"]), spec["shakes"]
        bank = [kernels.shake(rng, rng.uniform(least - 5, greatest - 6)) for _ in scenes]  # the frame adds a margin
    else:
        bank = [kernels.normalise(kernel) for path in _find(data, spec, "kernels") for kernel in _kernels_in(path)]
    pairs = zip(scenes, itertools.cycle(bank)) if spec["pairing"] == "in turn" else itertools.product(scenes, bank)

    def build(index: int, path: Path, kernel: np.ndarray) -> Case:
        scene = _read(path, spec.get("grey", False))
        return _blur(f"{index}-{path.stem}", scene, kernel, noise, spec.get("crop"), spec["seed"] + index)

    return [functools.partial(build, index, *pair) for index, pair in enumerate(pairs)]


def _rolled(spec: dict[str, Any], data: Path) -> list[Callable[[], Case]]:
    def build(index: int, path: Path) -> Case:
        rng = np.random.default_rng(spec["seed"] + index)
        blurred, sharp = through_roll(_read(path, grey=True), rng.uniform(*spec["rolls"]), rng)
        return Case(f"{index}-{path.stem}", blurred, None, sharp)

    return [functools.partial(build, *each) for each in enumerate(_find(data, spec, "scenes"))]


def _recorded(spec: dict[str, Any], data: Path) -> list[Callable[[], Case]]:
    def build(path: Path) -> Case:
        if "captures" in spec:
            return Case(path.stem, *_capture(path), spec["reach"])  # type: ignore[call-arg]
        beside = {
            key: re.sub(spec[key][0], spec[key][1], path.as_posix()) for key in ("kernel", "sharp") if key in spec
        }
        kernel = kernels.normalise(_read(beside["kernel"], grey=True)) if "kernel" in beside else None
        sharp = _read(beside["sharp"]) if "sharp" in beside else None
        name = path.parent.name if path.stem == "blurred" else path.stem
        return Case(name, _read(path), kernel, sharp, spec.get("reach", 0))

    return [
        functools.partial(build, path) for path in _find(data, spec, "captures" if "captures" in spec else "blurred")
    ]


def _stand_in(noise: str, index: int) -> Case:
    scene = (skimage.data.astronaut, skimage.data.chelsea)[index]().mean(2, dtype=np.float32)[::2, ::2] / 255
    return _blur(f"quick-{index}", scene, kernels.shake(np.random.default_rng(index), 7), noise, QUICK_SIDE, index)


def load(name: str, data: Path | None, count: int | None = None) -> list[Callable[[], Case]]:
    """Builders of `count` cases spread over the set, or of all. With no `data`, of two small stand-ins for them."""
    spec = spec_of(name)
    noise = spec.get("noise", {}).get(name)
    if data is None:
        return [functools.partial(_stand_in, noise or "gaussian:0.005", index) for index in range(QUICK_COUNT)][:count]
    builders = _synthetic(spec, data, noise) if noise else (_rolled if "rolls" in spec else _recorded)(spec, data)
    total = len(builders)
    if total != spec.get("count", total):
        raise FileNotFoundError(f"{data} gives {total} cases of {name}, not {spec['count']}. {spec['source']}")
    order = [index * STRIDE % total for index in range(total)] if total % STRIDE else range(total)
    return [builders[index] for index in order][:count]
