"""Generated scenes and blurs, for what a folder of photographs lacks: text, flat shapes, lamps, and varied kernels."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from hqdeblur import kernels


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """A number between `low` and `high`, with every order of magnitude equally likely."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _colour(rng: np.random.Generator, low: int = 0, high: int = 256) -> tuple[int, ...]:
    return tuple(rng.integers(low, high, 3).tolist())


def page(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """An 8-bit page of random dark text, a little askew."""
    image = Image.new("RGB", (3 * shape[1], 3 * shape[0]), _colour(rng, 150))
    pen, top, body = ImageDraw.Draw(image), 0, log_uniform(rng, 20, 90)
    while top < image.height:
        size = int(body * rng.choice([1, 1, 1, 1, 1.6]))
        words = "".join(
            rng.choice(list(string.ascii_letters + 3 * string.ascii_lowercase + string.digits + " " * 24), 150)
        )
        pen.text(
            (0, top), words, _colour(rng, 0, 70), ImageFont.load_default(size), stroke_width=int(rng.random() < 0.2)
        )
        top += int(size * rng.uniform(1.15, 1.7))
    image = image.rotate(rng.normal(0, 4), Image.Resampling.BILINEAR)
    box = (shape[1] // 2, shape[0] // 2, shape[1] * 5 // 2, shape[0] * 5 // 2)
    return np.asarray(image.resize(shape[::-1], Image.Resampling.LANCZOS, box))


def shapes(rng: np.random.Generator, shape: tuple[int, int]) -> np.ndarray:
    """An 8-bit drawing of flat ellipses and boxes, some repeated in rows like the windows of a building."""
    image = Image.new("RGB", (2 * shape[1], 2 * shape[0]), _colour(rng))
    pen = ImageDraw.Draw(image)
    for _ in range(rng.integers(1, 40)):
        draw, colour = (pen.ellipse if rng.random() < 0.3 else pen.rectangle), _colour(rng)
        corner, size = rng.integers(-100, image.size), np.array([log_uniform(rng, 3, 400) for _ in range(2)])
        for place in np.ndindex(*(rng.integers(1, 9, 2) if rng.random() < 0.25 else (1, 1))):
            start = corner + (1.4 * size + 8) * place
            draw([*start, *(start + size)], colour)
    image = image.rotate(rng.normal(0, 4), Image.Resampling.BILINEAR, fillcolor=_colour(rng))
    return np.asarray(image.resize(shape[::-1], Image.Resampling.LANCZOS))


def lamps(rng: np.random.Generator, shape: tuple[int, ...]) -> np.ndarray:
    """(H, W, 3) points, discs and tubes of tinted light with a glow, up to hundreds of times white."""
    image = np.zeros((*shape[:2], 3), np.float32)
    brightest, reach = log_uniform(rng, 4, 400), 24
    rows, columns = np.mgrid[-reach:reach, -reach:reach].astype(np.float32)
    padded = np.pad(image, [(reach, reach)] * 2 + [(0, 0)])
    for _ in range(int(log_uniform(rng, 2, 400))):
        top, left = rng.integers(0, shape[:2])
        radius, angle = 0.6 + 5 * rng.random() ** 4, rng.uniform(0, np.pi)
        along = rows * np.cos(angle) + columns * np.sin(angle) + rng.uniform(-0.5, 0.5)
        across = columns * np.cos(angle) - rows * np.sin(angle) + rng.uniform(-0.5, 0.5)
        distance = np.hypot(np.maximum(abs(along) - (rng.random() < 0.15) * rng.uniform(1, 12), 0), across) / radius
        spot = np.exp(-(distance**2)) + log_uniform(rng, 1e-4, 0.02) * np.exp(-distance * max(radius / 3, 0.5))
        tint = np.array([1, rng.uniform(0.4, 1), rng.uniform(0.1, 1)])[:: rng.choice([1, 1, -1])]
        padded[top : top + 2 * reach, left : left + 2 * reach] += spot[..., None] * tint * brightest ** rng.random()
    return padded[reach:-reach, reach:-reach]


def through_lens(rng: np.random.Generator, light: np.ndarray) -> np.ndarray:
    """The light with a soft core around each point, and often a wider halo."""
    core, halo = (ndimage.gaussian_filter(light, rng.uniform(*ends), axes=(0, 1)) for ends in [(0.35, 1.1), (1.2, 3)])
    return core + (halo - core) * max(rng.uniform(-0.3, 0.4), 0)


def any_blur(rng: np.random.Generator, span: float, softness: float = 0.9) -> np.ndarray:
    """A kernel about `span` pixels across: mostly shake, as `kernels.shake` makes it, or else a line or defocus."""
    kind = rng.random()
    if kind < 0.04:
        return kernels.disc(span / 5 + 0.5)
    if kind < 0.06:
        return kernels.gaussian(span / 12 + 0.3)
    if kind < 0.11:
        return ndimage.gaussian_filter(np.pad(kernels.line(span, rng.uniform(0, 180)), 2), rng.uniform(0.1, softness))
    tremor = rng.choice([0, 0, 0.3, 1]) * rng.random()
    return kernels.shake(rng, span, tremor=tremor, unevenness=float(rng.choice([6, 12])), softness=softness)


def warped(rng: np.random.Generator, kernel: np.ndarray, amount: float) -> np.ndarray:
    """The kernel stretched and turned a little, as it is elsewhere in the frame of a camera that rotates."""
    warp, middle = np.eye(2) + amount * rng.normal(size=(2, 2)), np.array(ndimage.center_of_mass(kernel))
    return ndimage.affine_transform(kernel, warp, middle - warp @ middle, order=1, mode="grid-constant")


def misjudged(rng: np.random.Generator, kernel: np.ndarray) -> np.ndarray:
    """A plausible wrong estimate of a kernel: softer, bent, uneven, speckled, and without its faintest parts."""
    harm = rng.uniform(0.1, 1)
    wrong = ndimage.gaussian_filter(kernel, harm * rng.uniform(0, 0.7)) ** np.exp(0.2 * harm * rng.normal())
    wrong = warped(rng, wrong, 0.07 * harm * (rng.random() < 0.5))
    wrong *= np.exp(harm * rng.random() * ndimage.gaussian_filter(rng.normal(size=kernel.shape), 0.8))
    wrong += (rng.random(kernel.shape) < 0.05) * rng.random(kernel.shape) * harm * rng.uniform(0, 0.06) * wrong.max()
    return kernels.normalise(wrong * (wrong > harm * rng.uniform(0, 0.12) * wrong.max()))
