"""The flags of `hqdeblur-train`, and which model takes which."""

from absl import flags

from hqdeblur.solvers import cascade
from hqdeblur.training.tuning import TUNABLE

USAGE = """\
usage: hqdeblur-train [MODEL] --images DIR --noise NOISE --output FILE
       hqdeblur-train [MODEL] --triples DIR --output FILE

MODEL is cascade (the default) or csf; or em, tv-l2, tv-l1, lorentzian, richardson-lucy or whyte, whose few settings are
tuned. The models learned, fast, estimator, finisher, judge, focus and epll take --images alone; epll with --start tunes
its settings. A run that was stopped resumes when the same command is given again.
"""

GENERAL = {"images", "output", "overwrite", "seed"}
PAIRS = {"noise", "triples", "wrong_kernels", "side"}  # of the models that learn from blurred and sharp pairs
DESCENT = {"start", "steps", "learning_rate"}
NETWORK = DESCENT | {"batch"}
STAGEWISE = PAIRS | NETWORK | {"stages", "shared", "examples", "iterations"}
UNROLLED = NETWORK | {"side", "longest_blur", "estimated", "soft", "shared"}
SHAPE = {"stages", "filters", "clipping"}  # a parameter file settles these
TUNING = PAIRS | DESCENT  # wherever `tunes` holds; `TAKEN` has the rest
TAKEN = {
    "cascade": STAGEWISE | SHAPE,
    "csf": STAGEWISE,
    "epll": {"stages", "steps"},
    "learned": UNROLLED | {"stages"},
    "fast": UNROLLED,
    **dict.fromkeys(["estimator", "finisher", "focus"], NETWORK),
    "judge": {"examples"},
}


def define_flags() -> flags.FlagValues:
    """A fresh set of the flags. A number that is not given takes the model's own default."""
    values = flags.FlagValues()

    def count(name: str, least: int, text: str) -> None:
        flags.DEFINE_integer(name, None, text, lower_bound=least, flag_values=values)

    flags.DEFINE_multi_string("images", [], "A folder of sharp images.", flag_values=values)
    noise = "Such as impulse:0.03, or gaussian:0.01..0.05+poisson:255+saturation:4. Several are taken in turn."
    flags.DEFINE_multi_string("noise", [], noise, flag_values=values)
    flags.DEFINE_float("wrong_kernels", 0, "The share of examples given an inexact kernel.", 0, 1, flag_values=values)
    for name, text in {
        "triples": "A folder with the subfolders blurred, kernel and sharp, whose files match by stem.",
        "output": "The parameter file to write.",
        "start": "A parameter file to go on from, or for a cascade `paper`: the start of Algorithm 1.",
    }.items():
        flags.DEFINE_string(name, None, text, flag_values=values)
    count("stages", 1, "Stages of a new cascade, csf or learned model; components of a new epll model.")
    flags.DEFINE_integer("filters", cascade.FILTERS, "Nf, a new cascade's filters.", 0, 8, flag_values=values)
    flags.DEFINE_bool("shared", False, "Give all stages the same parameters.", flag_values=values)
    flags.DEFINE_bool("clipping", False, "Have a new cascade drop the residuals of clipped lights.", flag_values=values)
    count("examples", 1, "Examples that L-BFGS sees, or photographs that a judge is fitted on.")
    count("iterations", 1, "Iterations of L-BFGS for each stage.")
    count("steps", 0, "Steps over all parameters at once. For cascade and csf, 0 leaves L-BFGS alone.")
    count("batch", 1, "Examples in each step, and in memory at once.")
    count("side", 64, "The side of each example's canvas, in pixels.")
    count("longest_blur", 4, "The longest blur that a learned model is trained on, in pixels.")
    count("estimated", 0, "Photographs from which a learned model gets the kernel estimator's own errors.")
    flags.DEFINE_float(
        "soft", None, "The share of images that a learned model also sees enlarged.", 0, 1, flag_values=values
    )
    flags.DEFINE_float("learning_rate", None, "The highest learning rate.", lower_bound=0, flag_values=values)
    flags.DEFINE_integer("seed", 0, "Seeds everything that is random.", lower_bound=0, flag_values=values)
    flags.DEFINE_bool("overwrite", False, "Replace the output if it exists.", flag_values=values)
    flags.DEFINE_bool("help", False, "Print this text.", short_name="h", flag_values=values)
    return values


def tunes(model: str, options: flags.FlagValues) -> bool:
    """Whether only a method's few settings are to be fitted."""
    return model in TUNABLE or (model == "epll" and bool(options.start))


def check_flags(model: str, options: flags.FlagValues) -> None:
    """Refuses an unknown model, and any flag that would have no effect on this one."""
    own = TUNING if tunes(model, options) else TAKEN.get(model)
    if own is None:
        raise ValueError(f"there is no model {model!r}; see hqdeblur-train --help")
    taken = GENERAL | own
    settled = {"clipping"} if options.start == "paper" else SHAPE if options.start else set()
    for name in (name for name in options if options[name].present):
        if name not in taken:
            raise ValueError(f"{model} has no use for --{name}: it takes --{', --'.join(sorted(taken))}")
        if name in settled:
            raise ValueError(f"--{name} is for a new model, and has no effect with --start")
    if options.triples and options.wrong_kernels:
        raise ValueError("--wrong_kernels is for --images: --triples come with their own kernels")
