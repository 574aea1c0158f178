"""The `hqdeblur-train` command."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import jax
from absl import flags
from tqdm import tqdm

from hqdeblur import methods
from hqdeblur.blind import focus as focus_network
from hqdeblur.blind import learned as estimator_network
from hqdeblur.files.params import kind_of, load_params, save_params
from hqdeblur.solvers import cascade, csf, learned
from hqdeblur.training import (
    degrade,
    distillation,
    estimator,
    examples,
    focus,
    folders,
    judge,
    mixtures,
    solver,
    tuning,
)
from hqdeblur.training.networks import Report
from hqdeblur.training.options import USAGE, check_flags, define_flags, tunes
from hqdeblur.weights import shipped


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _start(options: flags.FlagValues, kind: str, new: Callable[[], Any]) -> Any:
    params = load_params(options.start) if options.start else new()
    if kind_of(params) != kind:
        raise ValueError(f"{options.start} holds {kind_of(params)!r} parameters, which do not match {kind!r}")
    return params


def _source(options: flags.FlagValues) -> examples.Source:
    side = options.side or 128
    if options.triples and not options.images and not options.noise:
        return examples.recorded(folders.triples(options.triples), side, options.seed)
    if options.images and options.noise and not options.triples:
        noises, scenes = list(map(degrade.parse_noise, options.noise)), folders.grey_scenes(options.images)
        return examples.in_turn(
            [examples.synthetic(scenes, n, side, options.seed, options.wrong_kernels) for n in noises]
        )
    raise ValueError("give either --images and --noise, or --triples")


def _train_stagewise(model: str, options: flags.FlagValues, report: Report, checkpoint: Path) -> Any:
    from hqdeblur.training import stagewise  # it imports jaxopt

    source, from_paper = _source(options), options.start == "paper"
    sizes = options.stages or cascade.STAGES, options.filters
    if model == "csf":
        params = _start(options, "csf", lambda: csf.init_params(options.stages or csf.STAGES))
    elif from_paper:
        params = cascade.paper_start(*sizes)
    else:
        params = _start(options, "cascade", lambda: stagewise.start_for(source, *sizes, clipping=options.clipping))
    chosen = _given(
        examples=options.examples,
        iterations=options.iterations,
        chunk=options.batch,
        joint_steps=options.steps,
        learning_rate=options.learning_rate,
    )
    settings = stagewise.Settings(shared=options.shared, carry=from_paper, **chosen)
    kind = stagewise.CSF if model == "csf" else stagewise.CASCADE
    return stagewise.train(kind, params, source, settings, report, checkpoint)


def train(model: str, options: flags.FlagValues, report: Report, checkpoint: Path) -> Any:
    """The parameters of `model`, trained as the flags say."""
    check_flags(model, options)
    if model in ("cascade", "csf"):
        return _train_stagewise(model, options, report, checkpoint)
    if tunes(model, options):
        method = methods.lookup(model, load_params(options.start) if options.start else None)
        return tuning.tune(method, _source(options), options.steps or 300, options.learning_rate or 0.1, report)
    if not options.images or options.steps == 0:
        raise ValueError(f"{model} needs --images, and at least one step")
    if model == "epll":
        scenes = folders.grey_scenes(options.images)
        return mixtures.fit_patches(scenes, options.stages or 50, options.steps or 60, options.seed, report)
    photographs, key = folders.colour_scenes(options.images), jax.random.key(options.seed)
    chosen = _given(steps=options.steps, batch=options.batch, learning_rate=options.learning_rate, seed=options.seed)
    if model == "judge":
        return judge.train(photographs, options.examples or 300, options.seed, report, checkpoint)
    if model == "focus":
        params = _start(options, model, lambda: focus_network.init_params(key))
        return focus.train(params, photographs, focus.Settings(**chosen), report, checkpoint)
    if model in ("estimator", "finisher"):
        new, lesson = {
            "estimator": (lambda: estimator_network.init_params(key), estimator.descending),
            "finisher": (lambda: shipped("estimator"), estimator.finishing),
        }[model]
        params = _start(options, "estimator", new)
        return estimator.train(params, photographs, estimator.Settings(**chosen), report, checkpoint, lesson)
    fresh, loss = {
        "learned": (lambda: learned.init_params(key, **_given(stages=options.stages)), solver.loss),
        "fast": (distillation.first_pupil, distillation.loss),
    }[model]
    params = _start(options, "learned", fresh)
    settings = solver.Settings(
        **chosen,
        **_given(side=options.side, longest_blur=options.longest_blur, estimated=options.estimated, soft=options.soft),
    )
    params = params if options.shared else learned.untied(params)
    return solver.train(params, photographs, settings, report, checkpoint, loss)


def main(arguments: Sequence[str]) -> None:
    """Trains one model. The checkpoint lies beside the output, and is removed once that is written."""
    options = define_flags()
    _, *models = options(["hqdeblur-train", *arguments])
    if options.help:
        print(USAGE, options.get_help(include_special_flags=False), sep="")
        return
    if len(models) > 1 or not options.output:
        raise ValueError("name one model and an --output file; see hqdeblur-train --help")
    output = Path(options.output)
    if output.is_dir() or (output.exists() and not options.overwrite):
        raise ValueError(f"{output} exists: choose another --output file, or give --overwrite")
    output.parent.mkdir(parents=True, exist_ok=True)
    checkpoint, bars = output.with_name(output.name + ".checkpoint"), dict[str, tqdm]()

    def report(phase: str, done: int, total: int, score: float) -> None:
        if phase not in bars:
            bars[phase] = tqdm(desc=phase, total=total, initial=done, position=0)
        bars[phase].set_postfix_str(f"score {score:.2f}", refresh=False)
        bars[phase].update(done - bars[phase].n)
        if done == total:
            bars[phase].close()

    save_params(
        output, train(models[0] if models else "cascade", options, report, checkpoint), overwrite=options.overwrite
    )
    for path in (checkpoint, solver.kernels_beside(checkpoint)):
        path.unlink(missing_ok=True)
    print(f"wrote {output}")


def run() -> NoReturn:
    """The entry point: `main`, with each error in one line."""
    try:
        main(sys.argv[1:])
    except (ValueError, OSError, ImportError, flags.Error) as error:
        sys.exit(f"hqdeblur-train: {error}")
    except KeyboardInterrupt:
        sys.exit("hqdeblur-train: stopped; run the same command again to carry on")
    sys.exit(0)
