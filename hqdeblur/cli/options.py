"""The command's flags."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from absl import flags

from hqdeblur.limits import MAX_ESTIMATE, check_gamma

Box = tuple[int, int, int, int]

INTRODUCTION = """\
usage: hqdeblur PHOTO... [flags]

Removes blur from photographs: JPEG, PNG, TIFF, WebP, HEIC or camera raw files, or folders of them.
The result for photo.jpg is photo.deblurred.jpg, beside it.
"""
EXIT_CODES = "Exit codes: 0 all done or skipped, 1 a file failed, 2 the command is wrong, 130 or 143 stopped."


class Options(NamedTuple):
    """The inputs, then one field a flag."""

    photos: list[Path]
    kernel: str | None
    output: str | None
    method: str | None
    kernel_size: int | None
    gamma: float | None
    params: str | None
    region: Box | None
    crop: Box | None
    save_kernel: str | None
    compare: bool
    demo: bool
    json: bool
    overwrite: bool
    help: bool


def define_flags() -> flags.FlagValues:
    """A fresh set of the flags, apart from absl's global one. A help text begins with the name of its value."""
    values = flags.FlagValues()

    def text(name: str, help: str) -> None:
        flags.DEFINE_string(name, None, help, flag_values=values)

    def switch(name: str, help: str, short_name: str | None = None) -> None:
        flags.DEFINE_bool(name, False, help, flag_values=values, short_name=short_name)

    text(
        "kernel",
        "K: The blur, if you know it: an image, a .npy, .npz, .mat or text file, line:LENGTH,ANGLE, disc:RADIUS or "
        "gaussian:SIGMA. Without it, the blur of each photograph is estimated.",
    )
    text("output", "PATH: The file to write, in the format that its suffix names, or a folder to write into.")
    text("method", "NAME: The solver: learned (the default), fast, em and others. A wrong name lists them all.")
    flags.DEFINE_integer(
        "kernel_size", None, "N: The widest blur to look for, in pixels.", 1, MAX_ESTIMATE, flag_values=values
    )
    gamma = "G: Undo this much of the camera's tone curve. By default it is estimated, or is 1 with --kernel."
    flags.DEFINE_float("gamma", None, gamma, flag_values=values)
    text("params", "FILE: Parameters from a trainer or from save_params, in place of the method's own.")
    text("region", "X,Y,W,H: Estimate the blur from this part of the picture.")
    text("crop", "X,Y,W,H: Preview this part alone, with the kernel that the full run will use.")
    text("save_kernel", "PATH: Also write the kernel, as .npy, .png, .tif, .txt, .csv or .mat, or into a folder.")
    switch("compare", "Also write one picture of before, after, the kernel and the trust map.")
    switch("demo", "Blur a sample photograph, restore it without its kernel, and write the comparison.")
    switch("json", "Print one line of JSON a photograph.")
    switch("overwrite", "Replace results that exist, instead of skipping them.")
    switch("help", "Print this text.", short_name="h")
    return values


def parse(arguments: Sequence[str]) -> Options:
    """The options of a command line. Raises ValueError if they make no sense together."""
    values = define_flags()
    try:
        photos = [Path(name) for name in values(["hqdeblur", *arguments])[1:]]
    except flags.Error as error:
        raise ValueError(f"{str(error).rstrip('.')}; see hqdeblur --help") from None
    given: dict[str, Any] = {name: values[name].value for name in Options._fields[1:]}
    for name, value in given.items():
        if isinstance(value, str) and (not value or value.startswith("--")):
            raise ValueError(f"--{name} needs a value; see hqdeblur --help")
    options = Options(photos, **given)._replace(
        region=_box("region", given["region"]), crop=_box("crop", given["crop"])
    )

    if options.help:
        return options
    if options.demo and photos:
        raise ValueError("--demo uses its own photograph, so name none")
    if not options.demo and not photos:
        raise ValueError("name a photograph or a folder, or try --demo; see hqdeblur --help")
    check_gamma(options.gamma)
    if options.kernel and (options.kernel_size or options.region):
        raise ValueError("--kernel_size and --region guide the estimate of the blur, so they cannot go with --kernel")
    return options


def usage() -> str:
    """The text of --help."""
    values, lines = define_flags(), [INTRODUCTION]
    for name in Options._fields[1:]:
        value, _, help = ("", "", values[name].help) if values[name].boolean else values[name].help.partition(": ")
        lines.append(
            textwrap.fill(help, 100, initial_indent=f"  --{name} {value}".ljust(22), subsequent_indent=" " * 22)
        )
    return "\n".join([*lines, "", EXIT_CODES])


def _box(name: str, text: str | None) -> Box | None:
    if text is None:
        return None
    try:
        x, y, width, height = map(int, text.split(","))
    except ValueError:
        raise ValueError(f"--{name} takes four whole numbers, X,Y,W,H, not {text!r}") from None
    if min(x, y) < 0 or min(width, height) < 1:
        raise ValueError(f"--{name} needs an X and Y of 0 or more and a W and H of 1 or more, not {text!r}")
    return x, y, width, height
