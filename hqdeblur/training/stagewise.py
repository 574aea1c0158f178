"""Trains a cascade: Algorithm 1 of Dong et al. 2018, one stage at a time by L-BFGS, then all stages jointly.

Any model will do whose parameters are a pytree with the stages on each array's first axis.
"""

import functools
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax import Array

from hqdeblur.solvers import cascade, csf
from hqdeblur.training import checkpoints
from hqdeblur.training.examples import Example, Source, batch, score
from hqdeblur.training.networks import Report, falling

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # jaxopt says that it is unmaintained
    import jaxopt

SAVE_EVERY = 50  # joint steps
NOISE_EXPONENT = 1.4  # how the best weight of total variation grows with Gaussian noise
ROUGH_SHARE = 0.8  # a step without the filters costs a quarter as much, and they matter least


class Model(NamedTuple):
    """What the trainer needs to know of a cascade.

    Attributes:
        stage: maps one stage's parameters, a canvas and a latent image to the next latent image.
        greedy_units: for each array of the parameters, the size of a unit step of L-BFGS; 0 holds it fixed.
        joint_units: the same for Adam.
        rough_stage: a cheaper `stage` that stands in for the first `ROUGH_SHARE` of the joint steps.
    """

    stage: Callable[..., Array]
    greedy_units: Any
    joint_units: Any
    rough_stage: Callable[..., Array]


def _without_filters(params: cascade.CascadeParams, canvas: Any, latent: Array) -> Array:
    return cascade.stage(params._replace(filter_rbf=params.filter_rbf[:0], filters=params.filters[:0]), canvas, latent)


# The threshold is not in the paper's Omega. Greedy training lets it run off, which leaves a quadratic prior.
CASCADE = Model(
    cascade.stage,
    cascade.CascadeParams(*(1.0, 1.0, 0.0, 10.0, 10.0, 0.3, 0.0, 0.0)),  # type: ignore[arg-type]
    cascade.CascadeParams(*(1.0, 6.0, 1.0, 6.0, 6.0, 0.5, 0.0, 0.0)),  # type: ignore[arg-type]
    _without_filters,
)
CSF = Model(
    csf.stage,
    csf.CSFParams(*(1.0, 1.0, 10.0, 0.3)),  # type: ignore[arg-type]
    csf.CSFParams(*(1.0, 0.5, 3.0, 0.5)),  # type: ignore[arg-type]
    csf.stage,
)


class Settings(NamedTuple):
    """How long to train.

    Attributes:
        examples: the fixed set that L-BFGS sees.
        iterations: of L-BFGS, for each stage.
        chunk: examples in memory at once, and in each joint step.
        joint_steps: of Adam, each on new examples; 0 is Algorithm 1 alone.
        learning_rate: Adam's highest.
        shared: whether all stages have the same parameters (the paper's "Ours-s"), trained on the last one's PSNR.
        carry: whether each stage's search starts from the stage before it, and not from the given start.
    """

    examples: int = 24
    iterations: int = 3
    chunk: int = 1
    joint_steps: int = 2500
    learning_rate: float = 0.06
    shared: bool = False
    carry: bool = False


def start_for(source: Source, stages: int, filters: int, clipping: bool = False) -> cascade.CascadeParams:
    """A `lorentzian_start` that suits the noise in the first examples. If that noise varies, lambda follows it."""
    low, noise, high = np.quantile(batch(source, range(32)).canvas.noise, [0.1, 0.5, 0.9]).tolist()
    scales = (1.0, 0.2) if clipping else (0.3, min(0.02 + 5 * noise, 0.3))  # around lights, large residuals are real
    start = cascade.lorentzian_start(scales, (0.4, min(4 * noise, 0.4)), stages, filters)
    exponent = NOISE_EXPONENT if high > max(1.5 * low, 2 * cascade.MODEL_NOISE) else 0.0
    usual = start.log_lambda - exponent * np.log(np.hypot(noise, cascade.MODEL_NOISE) / cascade.USUAL_NOISE)
    return start._replace(
        log_lambda=usual, noise_exponent=start.noise_exponent + exponent, clipping=start.clipping + clipping
    )


def _moved(params: Any, units: Any, offset: Any) -> Any:
    """The parameters after a step. An offset for one stage moves every stage alike."""
    return jax.tree.map(lambda value, unit, step: value + unit * step, params, units, offset)


def loss(
    stage: Callable[..., Array], params: Any, examples: Example, latents: Array, chunk: int
) -> tuple[Array, Array]:
    """Eq. 13 as a mean: negative PSNR after the stages of `params`, run from `latents`. Also the new latents."""

    def one(inputs: tuple[Example, Array]) -> tuple[Array, Array]:
        example, latent = inputs
        latent = cascade.run_stages(stage, params, example.canvas, latent)[0]
        return -score(latent, example), latent

    losses, latents = jax.lax.map(one, (examples, latents), batch_size=chunk)
    return losses.mean(), latents


@functools.partial(jax.jit, static_argnames=("model", "settings"))
def fit_stage(model: Model, settings: Settings, params: Any, examples: Example, latents: Array) -> Any:
    """The parameters of one stage (or of stages that share them) after L-BFGS on `loss`."""

    def objective(offset: Any) -> Array:
        return loss(model.stage, _moved(params, model.greedy_units, offset), examples, latents, settings.chunk)[0]

    solver = jaxopt.LBFGS(objective, maxiter=settings.iterations, tol=1e-4, maxls=10, implicit_diff=False)
    offset = solver.run(jax.tree.map(lambda value: jnp.zeros_like(value[:1]), params)).params
    return _moved(params, model.greedy_units, jax.tree.map(jnp.nan_to_num, offset))


def train(
    model: Model, params: Any, source: Source, settings: Settings, report: Report, checkpoint: Path | None = None
) -> Any:
    """Trains from `params`, and resumes from `checkpoint` if it exists. A resumed run ends as an unbroken one does."""
    examples = jax.device_put(batch(source, range(settings.examples)))
    stages = len(jax.tree.leaves(params)[0])
    rounds, width = (1, stages) if settings.shared else (stages, 1)
    if settings.shared:
        params = jax.tree.map(lambda value: jnp.repeat(value[stages // 2][None], stages, 0), params)
    store = checkpoints.Checkpoint(checkpoint, checkpoints.fingerprint(settings, (params, examples)))
    rough = int(ROUGH_SHARE * settings.joint_steps)
    first, rest = (
        falling(settings.learning_rate, rough + 1),
        falling(settings.learning_rate / 4, settings.joint_steps - rough + 1),
    )
    schedule = optax.join_schedules([first, rest], [rough])
    optimiser = optax.apply_if_finite(optax.chain(optax.clip_by_global_norm(3.0), optax.adam(schedule, b2=0.99)), 20)
    zero = jax.tree.map(lambda value: jnp.zeros_like(value[:rounds]), params)
    done, (params, moments) = checkpoints.restore(store, (params, optimiser.init(zero)))

    def part(index: int) -> Any:
        return jax.tree.map(lambda value: value[index * width : (index + 1) * width], params)

    advance = jax.jit(functools.partial(loss, model.stage, chunk=settings.chunk))
    latents = jax.vmap(cascade.start)(examples.canvas)
    for index in range(rounds if done < rounds else 0):
        if index >= done:
            fitted = fit_stage(model, settings, part(max(index - settings.carry, 0)), examples, latents)
            params = jax.tree.map(
                lambda whole, new, i=index: jnp.asarray(whole).at[i : i + width].set(new), params, fitted
            )
            checkpoints.save(store, index + 1, (params, moments))
        value, latents = advance(part(index), examples, latents)
        report("stage", index + 1, rounds, -float(value))

    @jax.jit(static_argnums=0)
    def refine(stage: Callable[..., Array], params: Any, moments: Any, fresh: Example) -> tuple[Any, Any, Array]:
        def objective(offset: Any) -> Array:
            moved = _moved(params, model.joint_units, offset)
            return loss(stage, moved, fresh, jax.vmap(cascade.start)(fresh.canvas), settings.chunk)[0]

        value, slope = jax.value_and_grad(objective)(zero)
        update, moments = optimiser.update(slope, moments)
        return _moved(params, model.joint_units, update), moments, value

    values = []
    for step in range(max(done - rounds, 0), settings.joint_steps):
        fresh = batch(source, settings.examples + step * settings.chunk + np.arange(settings.chunk))
        params, moments, value = refine(model.rough_stage if step < rough else model.stage, params, moments, fresh)
        values.append(value)
        if (step + 1) % SAVE_EVERY == 0 or step + 1 == settings.joint_steps:
            checkpoints.save(store, rounds + step + 1, (params, moments))
            report("joint", step + 1, settings.joint_steps, -float(np.mean(values[-SAVE_EVERY:])))
    return params
