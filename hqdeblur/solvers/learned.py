"""The default solver: a learned data term, an FFT solve and a learned prior, unrolled over a few stages.

Each stage decides how far to trust every residual, turns the trusted residuals into two corrections (a bold one and a
cautious one), and lets a U-Net gate the two and add its own. A small controller sets the stage's scalars from the
noise, the kernel and the residuals so far, so nothing is left to tune. The numbers in this file only set the units
that the networks work in: trained weights depend on them, and they cannot change without retraining.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from hqdeblur.core.arrays import is_above_white, is_black, is_white
from hqdeblur.core.canvas import Canvas, Solution, first_guess
from hqdeblur.core.layers import log_rms, random_weights, squash
from hqdeblur.core.loops import lean_scan
from hqdeblur.core.noise import noise_level
from hqdeblur.core.operators import convolve, mean_plane, power, shifts
from hqdeblur.core.outliers import blown_out, clipped_residual
from hqdeblur.core.unet import FINER_LAYERS, empty_memory, init_unet, unet

COLOUR_FEATURES = 5  # groups of three input planes; one more plane marks the observed and the clipped pixels
MODEL_NOISE = 0.003  # the least error that the blur model itself is taken to have
BRIGHTEST = 60.0  # times white
STRIDES = (1, 1)  # of `corrections`, unless the controller has its own


class LearnedParams(NamedTuple):
    """The weights of `learned` and `fast`: an embedding for each stage, and two networks.

    A layer of `network` is one matrix that all stages share, or a stack with a matrix for each stage.
    """

    stages: Array
    controller: dict[str, Array]
    network: dict[str, Array]


class Knobs(NamedTuple):
    """One stage's scalars, each a logarithm or a logit in -3..3."""

    residual_scale: Array
    inlier_odds: Array
    white_odds: Array
    black_odds: Array
    damping: Array
    caution: Array
    correction_unit: Array
    residual_unit: Array
    own_unit: Array


class State(NamedTuple):
    """What one stage hands to the next."""

    latent: Array
    inliers: Array
    odds: Array  # the network's hint, for each pixel, of whether it is an inlier ...
    log_scale: Array  # ... and of how large its residual may be
    memory: Array
    summary: Array  # of the residuals, for the controller


def init_params(key: Array, stages: int = 8, widths: Sequence[int] = (32, 64, 128), code: int = 64) -> LearnedParams:
    """Untrained weights that all stages share. The defaults are the shipped model's sizes."""
    keys = jax.random.split(key, 5)
    controller = {
        "first": random_weights(keys[0], 7, code),
        "second": random_weights(keys[1], code, code),
        "knobs": random_weights(keys[2], code, len(Knobs._fields), 0.05),
    }
    network = init_unet(keys[3], 3 * COLOUR_FEATURES + 1, 8, widths, code)
    return LearnedParams(0.5 * jax.random.normal(keys[4], (stages, code)), controller, network)


def untied(params: LearnedParams) -> LearnedParams:
    """The same model, with the U-Net's finer layers repeated for each stage: more weights to train, at no more work."""
    shared = {name: params.network[name] for name in FINER_LAYERS if params.network[name].ndim == 2}
    stacks = {name: jnp.stack([layer] * len(params.stages)) for name, layer in shared.items()}
    return params._replace(network=params.network | stacks)


def feature_dtype() -> DTypeLike:
    """bfloat16 on a GPU or TPU, unless `jax.default_matmul_precision` asks for float32."""
    exact = jax.config.jax_default_matmul_precision in ("float32", "highest")  # type: ignore[attr-defined]
    return jnp.float32 if exact or jax.default_backend() == "cpu" else jnp.bfloat16


def tone(values: Array) -> Array:
    """The identity up to white, and logarithmic above it: lights may be far brighter than 1."""
    return jnp.minimum(values, 1) + 0.25 * jnp.log(jnp.maximum(values, 1))


def apparent_noise(canvas: Canvas) -> Array:
    """The noise level as the networks were trained to read it: raised by impulses and by the rims of clipped lights."""
    image, ignored = canvas.blurred.transpose(1, 2, 0), canvas.mask == 0
    raised = noise_level(image, ignored, strict=False) - noise_level(image, ignored)
    return canvas.noise + jax.nn.relu(raised)


def control(weights: dict[str, Array], embedding: Array, facts: Array) -> tuple[Array, Knobs]:
    """The code that modulates the U-Net in one stage, and that stage's scalars."""
    code = jax.nn.silu(facts @ weights["first"] + embedding)
    code = jax.nn.silu(code @ weights["second"]) + code
    return code, Knobs(*3 * jnp.tanh(code @ weights["knobs"] / 3))


def trust(canvas: Canvas, residual: Array, scale: Array, state: State, knobs: Knobs) -> Array:
    """The learned E-step: each pixel's chance of being an inlier, which falls once its residual passes `scale`."""
    clipping = knobs.white_odds * is_white(canvas.blurred) + knobs.black_odds * is_black(canvas.blurred)
    prior_odds = jnp.exp(4 + 2 * (knobs.inlier_odds + state.odds + clipping).clip(-20, 20))
    size = residual / (scale * jnp.exp(knobs.residual_scale + state.log_scale))
    odds = prior_odds * (1 / (1 + size**2)) ** 4
    return canvas.mask * jnp.where(is_above_white(canvas.blurred), 1, 1 - 1 / (1 + odds))


def corrections(
    otf: Array, residual: Array, inliers: Array, damping: Array, caution: Array, strides: Iterable[Any] = STRIDES
) -> tuple[Array, ...]:
    """Approximately minimises inliers * (residual - K d)^2 + mu d^2, for mu = `damping` and `damping * caution`.

    The FFT solve needs equal weights, so the distrusted residuals are twice filled in from the fit K d. Each time
    the filling moves towards the fit by one of the `strides`. Returns the two solutions and the fit.
    """
    gain = power(otf)
    filling = jnp.zeros_like(residual)
    for stride in strides:
        fit = convolve(inliers * residual + (1 - inliers) * filling, gain / (gain + damping))
        filling = stride * fit + (1 - stride) * filling
    back = jnp.conj(otf) * jnp.fft.rfft2(inliers * residual + (1 - inliers) * filling)
    bold, cautious = (jnp.fft.irfft2(back * (1 / (gain + mu)), fit.shape[1:]) for mu in (damping, damping * caution))
    return bold, cautious, fit


def for_grey(network: dict[str, Array]) -> dict[str, Array]:
    """The network that gives on one channel what `network` gives on three equal ones, with less work."""
    *stack, _, width = network["enter"].shape
    enter = network["enter"].reshape(-1, 3 * COLOUR_FEATURES + 1, width)
    summed = enter[:, :-1].reshape(-1, COLOUR_FEATURES, 3, width).sum(2)
    return network | {"enter": jnp.concatenate([summed, enter[:, -1:]], 1).reshape(*stack, -1, width)}


def stage(
    params: LearnedParams, canvas: Canvas, white: Array, grey: Array, state: State, embedding: Array, progress: Array
) -> State:
    """One round of trust, solve and prior. `progress` runs from 0 at the first stage to 1 at the last."""
    facts = jnp.stack([jnp.log(canvas.noise) / 1.5 + 3, grey, jnp.log(power(canvas.otf).mean()) / 1.5 + 2.5])
    code, knobs = control(params.controller, embedding, jnp.concatenate([facts, state.summary]))
    sigma = jnp.hypot(canvas.noise, MODEL_NOISE)

    residual = clipped_residual(canvas, state.latent, white=white)
    inliers = trust(canvas, residual, 3 * sigma + 0.1 * (1.15 - progress), state, knobs)
    damping = sigma**2 * jnp.exp(4 + 2 * progress + 1.5 * knobs.damping)
    caution, strides = jnp.exp(2.5 + knobs.caution), params.controller.get("strides", STRIDES)
    bold, cautious, fit = corrections(jnp.asarray(canvas.otf), residual, inliers, damping, caution, strides)

    shown = tone(state.latent)
    detail = shown - sum(shifts(shown).values()) / 9
    unit = 0.04 * jnp.exp(knobs.correction_unit)
    features = [
        2 * shown - 1 + 8 * detail,
        squash(bold / unit),
        squash(2 * cautious / unit),
        squash(residual / ((sigma + 0.01) * jnp.exp(knobs.residual_unit))),
        1 - inliers,
        canvas.mask * (1 + mean_plane(is_white(canvas.blurred)))[None],
    ]
    maps, memory = unet(params.network, jnp.concatenate(features), state.memory, code)

    own, gates = maps[:3] * 0.03 * jnp.exp(knobs.own_unit), jnp.tanh(maps[3:6])
    own = grey * mean_plane(own) + (1 - grey) * own[: len(bold)]
    latent = state.latent + own + (0.4 + gates[0]) * bold + (0.4 + gates[1]) * cautious
    growth = jnp.where(is_above_white(canvas.blurred), 0, 0.5 * gates[2])  # lights grow fast, unless they were measured
    latent = jnp.clip(latent + growth * jax.nn.relu(latent - 0.85), -0.5, BRIGHTEST * jnp.maximum(canvas.blurred, 1))

    sizes = [log_rms(values, inliers) / 1.5 + 3 for values in (residual, residual - fit, cautious)]
    summary = jnp.stack([*sizes, 5 * (1 - inliers.mean() / (canvas.mask.mean() + 1e-9))])
    return State(latent, mean_plane(inliers), maps[6], 3 * jnp.tanh(maps[7] / 3), memory, summary)


def run_stages(params: LearnedParams, canvas: Canvas, count: int, grey: Array | None = None) -> tuple[Solution, Array]:
    """The solution after the first `count` stages, and the (count, C, H, W) latent images on the way.

    Args:
        params: the weights.
        canvas: the problem.
        count: how many stages to run.
        grey: for training in mixed batches: 1 if the canvas's three channels are one grey image, or else 0.
    """
    shape = canvas.mask.shape
    if len(canvas.blurred) == 1:
        params = params._replace(network=for_grey(params.network))
    is_grey = jnp.float32(len(canvas.blurred) == 1) if grey is None else grey
    guess, white = first_guess(canvas.blurred, canvas.mask), blown_out(canvas.blurred)
    canvas = canvas._replace(noise=apparent_noise(canvas))

    def step(state: State, inputs: tuple[dict[str, Array], Array, Array]) -> tuple[State, Array]:
        layers, embedding, progress = inputs
        own = params._replace(network=params.network | layers)
        state = stage(own, canvas, white, is_grey, state, embedding, progress)
        return state, state.latent

    zeros, memory = jnp.zeros(shape, jnp.float32), empty_memory(params.network, shape, feature_dtype())
    start = State(guess, zeros, zeros, zeros, memory, jnp.zeros(4, jnp.float32))
    progress = jnp.linspace(0, 1, len(params.stages), dtype=jnp.float32)
    stacks = {name: stack[:count] for name, stack in params.network.items() if stack.ndim == 3}
    last, latents = lean_scan(step, start, (stacks, params.stages[:count], progress[:count]))
    return Solution(last.latent, last.inliers), latents


@jax.jit
def solve(params: LearnedParams, canvas: Canvas) -> Solution:
    """The method `learned`: every stage."""
    return run_stages(params, canvas, len(params.stages))[0]


def fast_count(params: LearnedParams) -> int:
    """How many stages `fast` runs: the first half, but at least three if there are so many."""
    return max((len(params.stages) + 1) // 2, min(len(params.stages), 3))


@jax.jit
def solve_fast(params: LearnedParams, canvas: Canvas) -> Solution:
    """The method `fast`: `fast_count` stages."""
    return run_stages(params, canvas, fast_count(params))[0]
