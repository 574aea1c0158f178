"""Which photographs a command means, and the files that each of them is to give."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from hqdeblur.cli.options import Options
from hqdeblur.files.formats import KERNEL_SUFFIXES, RAW, SUFFIXES, TIFF, format_for, format_of, kernel_suffix

DEMO_PHOTO = Path(__file__).parents[1] / "assets" / "coffee.png"
OWN_OUTPUT = r".*\.deblurred(\.crop(-\d+){4})?(\.compare|\.kernel)?"

Role = Literal["image", "kernel", "comparison"]


class Job(NamedTuple):
    """One input. It is not worked on if it has a `refusal`, which is a failure, or a reason to `skip` it."""

    source: Path
    outputs: dict[Role, Path]
    refusal: str | None = None
    skip: str | None = None
    kept: frozenset[Role] = frozenset()
    """The outputs that exist already, and are not written again."""


def plan(options: Options) -> list[Job]:
    """A job for each photograph, in the order given. Raises ValueError if the flags name no possible outputs."""
    many = len(options.photos) > 1 or any(path.is_dir() for path in options.photos)
    output, kernel = (_Destination.of(name, getattr(options, name), many) for name in ("output", "save_kernel"))
    if output.file:
        format_for(output.file)
    if kernel.file:
        kernel_suffix(kernel.file)

    sources = [DEMO_PHOTO] if options.demo else list({_identity(path): path for path in _expand(options)}.values())
    inputs = [path for path in sources if not re.fullmatch(OWN_OUTPUT, path.stem)]
    inputs += [Path(name) for name in (options.kernel, options.params) if name]
    taken = {_name(path): f"the input {path}" for path in inputs}
    jobs = []
    for source in sources:
        job = Job(source, _outputs(source, output, kernel, options))
        if source.is_dir():
            job = job._replace(refusal="the folder holds no photographs (folders inside it are not searched)")
        elif re.fullmatch(OWN_OUTPUT, source.stem):
            job = Job(source, {}, skip="it is a result of hqdeblur")
        else:
            job = _claim(job, taken)
        if not (job.refusal or job.skip or options.overwrite) and source.exists():
            job = _without_existing(job, named=[output.file, kernel.file])
        jobs.append(job)
    return jobs


class _Destination(NamedTuple):
    """What --output or --save_kernel names: a file, a folder, or neither."""

    file: Path | None = None
    folder: Path | None = None

    @classmethod
    def of(cls, flag: str, value: str | None, many: bool) -> "_Destination":
        if value is None:
            return cls()
        path = Path(value).expanduser()  # shells leave the tilde of --output=~/x alone
        if path.is_dir() or value.endswith(("/", os.sep)) or not (path.suffix or path.exists()):
            return cls(folder=path)
        if not many:
            return cls(file=path)
        if path.exists() or path.suffix.lower() in SUFFIXES | set(KERNEL_SUFFIXES):
            raise ValueError(f"with a folder or several photographs, --{flag} must name a folder, not {value}")
        return cls(folder=path)


def _expand(options: Options) -> Iterator[Path]:
    """The named files, and the photographs in the named folders. A folder with none stands for itself."""
    kernel = _identity(Path(options.kernel)) if options.kernel else None
    for path in options.photos:
        inside = [file for file in sorted(path.iterdir()) if _is_photo(file)] if path.is_dir() else []
        yield from [file for file in inside if _identity(file) != kernel] or [path]


def _is_photo(path: Path) -> bool:
    hidden_or_own = path.name.startswith(".") or re.fullmatch(OWN_OUTPUT, path.stem)
    return path.suffix.lower() in SUFFIXES and not hidden_or_own and not path.is_dir()


def _identity(path: Path) -> str:
    return os.path.realpath(path)


def _outputs(source: Path, output: _Destination, kernel: _Destination, options: Options) -> dict[Role, Path]:
    """The files to write. A preview has a name of its own, so that the full run does not take it for done."""
    stem = "demo" if options.demo else source.stem
    stem += ".deblurred" + (".crop-{}-{}-{}-{}".format(*options.crop) if options.crop else "")
    folder = output.folder or (output.file.parent if output.file else Path() if options.demo else source.parent)

    outputs: dict[Role, Path] = {}
    if options.demo:
        outputs["comparison"] = output.file or folder / f"{stem}.compare.png"
    else:
        outputs["image"] = output.file or folder / (stem + _suffix(source))
        if options.compare:
            outputs["comparison"] = folder / f"{stem}.compare.png"
    if kernel.file:
        outputs["kernel"] = kernel.file
    elif kernel.folder:
        outputs["kernel"] = kernel.folder / f"{stem}.kernel.npy"
    return outputs


def _suffix(source: Path) -> str:
    """The input's own suffix, unless it misnames the format. A raw file gives a TIFF."""
    with suppress(OSError, ValueError):  # reported when the file's turn comes
        kind = format_of(source)
        if kind is RAW or source.suffix.lower() not in kind.suffixes:
            return (TIFF if kind is RAW else kind).suffixes[0]
    return source.suffix


def _claim(job: Job, taken: dict[str, str]) -> Job:
    """Refuse a job that would write over an input or another output, and else enter its outputs in `taken`."""
    claims: dict[str, str] = {}
    for role, path in job.outputs.items():
        if owner := taken.get(_name(path)) or claims.get(_name(path)):
            return job._replace(refusal=f"{path} would replace {owner}; choose another --output")
        claims[_name(path)] = f"the {role} for {job.source}"
    taken.update(claims)
    return job


def _name(path: Path) -> str:
    """Equal for paths that may be one file. Memory cards and most laptops ignore case."""
    return _identity(path).casefold()


def _without_existing(job: Job, named: list[Path | None]) -> Job:
    """Leave out the outputs that an earlier run wrote. A file that the user `named` may be anything, so it fails."""
    for path in job.outputs.values():
        if path in named and os.path.lexists(path):
            return job._replace(refusal=f"{path} exists; add --overwrite to replace it")
    missing = {role: path for role, path in job.outputs.items() if not os.path.lexists(path)}
    if not missing:
        return job._replace(skip=f"{next(iter(job.outputs.values()))} exists; add --overwrite to replace it")
    return job._replace(kept=frozenset(job.outputs.keys() - missing.keys()))
