"""`deblur` and `estimate_kernel`: they check the input, pick the method, and run it on the host or under a trace."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from hqdeblur import checks, kernels, methods, tiling
from hqdeblur.blind import field
from hqdeblur.core.arrays import AnyArray, from_planes, namespace, to_power, to_unit
from hqdeblur.core.canvas import Solution, Solver, make_canvas, observe, placement
from hqdeblur.core.noise import QUIETEST, noise_level, range_gain
from hqdeblur.limits import check_gamma
from hqdeblur.result import LEFT_ALONE, Restored, Status

Rectangle = tuple[int, int, int, int]


def _silent(label: str, done: int, total: int) -> None:
    """The default for `progress`."""


def _tracing(*values: Any) -> bool:
    """Whether any of the values is traced, or this is inside a `jit` that closes over them all."""
    return checks.is_traced((values, jax.device_put(0)))


def _gain(image: AnyArray, ignored: AnyArray | None) -> tuple[AnyArray, AnyArray]:
    """The gain that fills the range, and whether any pixel was observed."""
    xp = namespace(image, ignored)
    pixels = image.reshape(*image.shape[:2], -1)
    seen = xp.isfinite(pixels) if image.dtype.kind != "u" else xp.asarray(True)
    seen = seen if ignored is None else seen & ~ignored[..., None]
    return range_gain(to_unit(xp.max(pixels, where=seen, initial=0))), seen.any()


def _checked_gain(image: np.ndarray, ignored: np.ndarray | None) -> float:
    if ignored is None and np.isfinite(peak := image.max()):  # several times quicker
        return range_gain(to_unit(peak))
    gain, any_seen = _gain(image, ignored)
    if not any_seen:
        raise ValueError("every pixel of the image is masked, NaN or infinite")
    return gain


def _noise(image: AnyArray, ignored: AnyArray | None, gain: AnyArray, given: AnyArray | None) -> AnyArray:
    """The noise level after the gain."""
    return (
        noise_level(image, ignored, gain) if given is None else namespace(given, gain).maximum(given * gain, QUIETEST)
    )


def _deblur_traced(
    method: methods.Method,
    image: AnyArray,
    kernel: AnyArray,
    ignored: Any,
    noise: Any,
    gamma: float,
    box: tiling.Box,
    clip: bool,
) -> Restored:
    """The whole image on one canvas. Bad values are made harmless, and set `BAD_INPUT`."""
    image, kernel = jnp.asarray(image), jnp.asarray(kernel)
    bad_kernel, bad_noise = checks.unusable_kernel(kernel), noise is not None and checks.unusable_noise(noise)
    kernel = kernels.normalise(jnp.where(bad_kernel, kernels.delta(kernel.shape), kernel))
    gain, any_seen = _gain(image, ignored)
    level = _noise(image, ignored, gain, None if noise is None else jnp.where(bad_noise, 0.0, noise))
    canvas = make_canvas(image, kernel, level, ignored=ignored, gain=gain, gamma=gamma)
    inside = placement(image.shape, canvas.mask.shape)
    latent, inliers = (part[..., *inside][..., *box] for part in method.solve(method.params, canvas))
    restored = to_power(from_planes(latent, image.ndim), 1 / gamma) / gain
    bad = bad_kernel | bad_noise | checks.wrong_scale(image) | ~any_seen
    status = bad.astype(jnp.int32) * Status.BAD_INPUT.value
    return Restored(jnp.clip(restored, 0, 1 if clip else None), kernel, inliers, level / gain, status)


def _find(
    image: np.ndarray,
    size: Any,
    region: Any,
    ignored: Any,
    gain: float,
    progress: tiling.Progress,
    method: str,
    may_roll: bool,
    gamma: float | None,
) -> field.Field:
    part = checks.check_box("region", region, image)
    size = None if size is None else checks.check_kernel_size(size, image[part].shape)
    hidden = None if ignored is None else ignored[part]
    return field.find(image[part], hidden, gain, size, progress, method, may_roll, gamma)


def estimate_kernel(
    image: Any, size: int | None = None, *, method: str = "learned", region: Rectangle | None = None, mask: Any = None
) -> np.ndarray:
    """The kernel for which `image ~ blur(sharp, kernel)`: square, summing to 1, with its centroid on its centre.

    It chooses the size and where to look, so it cannot be traced; `fit_kernel` can. A sharp photograph gives a delta.
    Otherwise the best guess is returned, however poor: `deblur` says whether it can be trusted.

    Args:
        image: as for `deblur`.
        size: the largest blur to look for, in pixels. By default 150, or a fifth of the shorter side if that is less.
            The kernel has this side, unless centring it needs a larger one.
        method: `learned`, or `fergus` for the variational Bayes of Nguyen et al.
        region: (x, y, width, height) of the part to estimate from.
        mask: (H, W), true on pixels to ignore.
    """
    if method not in ("learned", "fergus"):
        raise ValueError(f"there is no kernel estimator {method!r}: choose learned or fergus")
    if _tracing(image, mask):
        raise ValueError("estimate_kernel cannot run under jit, vmap or grad: use fit_kernel there")
    image = checks.check_image(image)
    ignored = checks.check_mask(mask, image)
    gain = _checked_gain(image, ignored)
    return _find(image, size, region, ignored, gain, _silent, method, may_roll=False, gamma=1.0).kernel


def deblur(
    image: Any,
    kernel: Any = None,
    *,
    method: str | Solver | None = None,
    params: Any = None,
    kernel_size: int | None = None,
    region: Rectangle | None = None,
    crop: Rectangle | None = None,
    mask: Any = None,
    noise: Any = None,
    gamma: float | None = None,
    clip: bool = True,
    progress: tiling.Progress = _silent,
) -> Restored:
    """Finds the sharp image for which `image ~ blur(sharp, kernel)`.

    Concrete arrays are checked, then solved in tiles. Under `jit`, `vmap` or `grad` a kernel must be given, the image
    is solved whole, and bad values set `Status.BAD_INPUT`.

    Args:
        image: (H, W), (H, W, 1) or (H, W, 3): uint8, uint16, or floats on the scale 0..1. NaNs are filled in.
        kernel: a convolution kernel of any shape and scale, centred at `size // 2`. By default it is estimated, and
            if the photograph is sharp or no kernel can be trusted, the image comes back as it was, with a status.
            If the camera rolled, each part of the frame gets its own.
        method: a name, or a function `solve(params, canvas)`. The default is `learned`, or the method of `params`.
        params: the method's pytree, in place of the shipped one.
        kernel_size: the largest blur to look for, in pixels.
        region: (x, y, width, height) of the part to estimate from. Its kernel then serves the whole image.
        crop: (x, y, width, height) of the part to return. The kernel, noise and range are the whole image's.
        mask: (H, W), true on pixels to ignore and fill in.
        noise: its deviation on the scale 0..1, if known.
        gamma: the solver works on `image ** gamma`, which undoes part of a camera's tone curve. By default it is
            estimated with the kernel, and is 1 if a kernel is given.
        clip: false keeps lights that are brighter than white.
        progress: called with a label, the steps done and their total.

    >>> from hqdeblur import blur
    >>> sharp = np.full((40, 40), 0.2, "f4"); sharp[12:28, 12:28] = 0.8
    >>> blurred = blur(sharp, np.eye(7))
    >>> bool(abs(deblur(blurred, np.eye(7)).image - sharp).max() < 0.1 < abs(blurred - sharp).max())
    True
    """
    chosen = methods.lookup(method, params)
    image = checks.check_image(image)
    ignored, noise = checks.check_mask(mask, image), checks.check_noise(noise)
    box, gamma = checks.check_box("crop", crop, image), check_gamma(gamma)
    if kernel is not None:
        if kernel_size is not None or region is not None:
            raise ValueError("kernel_size and region guide the estimate of a kernel, but a kernel was given")
        kernel = checks.check_kernel(kernel)
        checks.check_fits(image, kernel)
    if _tracing(image, kernel, params, ignored, noise):
        if kernel is None:
            raise ValueError("under jit, vmap or grad, deblur needs a kernel: fit_kernel estimates one there")
        return _deblur_traced(chosen, image, kernel, ignored, noise, gamma or 1.0, box, clip)

    gain = _checked_gain(image, ignored)
    level = _noise(image, ignored, gain, noise)
    if kernel is None:
        blur = _find(
            image, kernel_size, region, ignored, gain, progress, "learned", may_roll=region is None, gamma=gamma
        )
    else:
        blur = field.uniform(kernel, gamma or 1.0)
    if blur.status & LEFT_ALONE:
        planes, seen = observe(image[box], None if ignored is None else ignored[box])
        unchanged = from_planes(np.clip(planes, 0, 1 if clip else None, out=planes), image.ndim)
        return Restored(unchanged, blur.kernel, seen, level / gain, np.int32(blur.status))

    def canvas_of(part: tiling.Box, shape: tuple[int, ...]) -> Any:
        hidden = None if ignored is None else ignored[part]
        place = np.array([each.start + each.stop - side for each, side in zip(part, image.shape)]) / 2
        kernel = blur.kernel_at(place)
        return make_canvas(image[part], kernel, level, ignored=hidden, gain=gain, gamma=blur.gamma, shape=shape)

    def finish(tile: Solution) -> Solution:
        latent = to_power(tile.latent, 1 / blur.gamma) / gain
        return Solution(np.clip(latent, 0, 1 if clip else None, out=latent), np.clip(tile.inliers, 0, 1))

    latent, inliers = tiling.solve_tiled(
        *chosen, canvas_of, finish, image.shape, blur.reach, box, progress, blur.stride
    )
    return Restored(from_planes(latent, image.ndim), blur.kernel, inliers, level / gain, np.int32(blur.status))
