"""Deblurs one photograph, from its file to its outputs."""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from tqdm import tqdm

import hqdeblur
from hqdeblur import kernels, methods
from hqdeblur.checks import check_box
from hqdeblur.cli.comparison import comparison
from hqdeblur.cli.demo import shaken
from hqdeblur.cli.jobs import Job, Role
from hqdeblur.cli.options import Options
from hqdeblur.cli.report import Outcome, describe
from hqdeblur.files.atomic import write_whole
from hqdeblur.files.formats import format_for, kernel_suffix
from hqdeblur.files.images import check_output, encode_image, read_image
from hqdeblur.files.kernels import encode_kernel, read_kernel
from hqdeblur.files.picture import Picture
from hqdeblur.result import LEFT_ALONE, Restored, Status

OUTLIER_TRUST = 0.5  # a pixel that is trusted less counts as an outlier


class Worker:
    """Holds what all the photographs of a run share. Making one checks the method, the parameters and the kernel."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.params = hqdeblur.load_params(Path(options.params).expanduser()) if options.params else None
        methods.lookup(options.method, self.params)
        self.kernel = read_kernel(os.path.expanduser(options.kernel)) if options.kernel else None

    def attempt(self, job: Job, position: str) -> Outcome:
        """Do a job. No error escapes, so that one bad file does not stop the rest."""
        outcome = Outcome(
            "demo" if self.options.demo else str(job.source),
            "failed" if job.refusal else "skipped",
            job.refusal or job.skip,
        )
        if job.refusal or job.skip:
            return outcome if job.refusal else _with_outputs(outcome, job)
        try:
            return _with_outputs(self._deblur(job, outcome.input, position), job)
        except Exception as error:
            return outcome._replace(result="failed", reason=describe(error, job.source))

    def _deblur(self, job: Job, name: str, position: str) -> Outcome:
        options, start = self.options, time.monotonic()
        photo = shaken(read_image(job.source)) if options.demo else read_image(job.source)
        check_box("--crop", options.crop, photo.pixels)
        before = photo.crop(*options.crop) if options.crop else photo
        pending = {role: path for role, path in job.outputs.items() if role not in job.kept}

        notes = [f"{job.outputs[role]} exists and is kept; add --overwrite to replace it" for role in sorted(job.kept)]
        if "image" in pending:
            notes += check_output(pending["image"], before)
        for path in pending.values():
            _check_writable(path)

        with _progress_bar(position + Path(name).name) as progress:
            restored = hqdeblur.deblur(
                photo.pixels,
                self.kernel,
                method=options.method,
                params=self.params,
                kernel_size=options.kernel_size,
                gamma=options.gamma,
                region=options.region,
                crop=options.crop,
                mask=photo.mask,
                clip=photo.pixels.dtype.kind != "f",
                progress=progress,
            )
        restored = Restored(*map(np.asarray, restored))
        status = Status(int(restored.status))

        intact = bool(status & LEFT_ALONE) and before is photo and photo.pixels.dtype.kind == "u"
        copied = intact and "image" in pending and format_for(pending["image"]).name == photo.metadata.format
        for role, path in reversed(pending.items()):  # the image comes last, so it marks a finished job
            data = job.source.read_bytes() if copied and role == "image" else _encode(role, path, before, restored)
            write_whole(path, data, overwrite=options.overwrite)

        height, width = kernels.extent(restored.kernel)
        return Outcome(
            name,
            "unchanged" if status & LEFT_ALONE else "done",
            blur_width=width,
            blur_height=height,
            noise=round(float(restored.noise), 6),
            outliers=round(_outlier_share(restored.inliers, before.mask), 6),
            status=tuple(str(flag.name) for flag in status),
            notes=(*(() if copied else photo.notes), *notes),
            seconds=round(time.monotonic() - start, 2),
        )


def _with_outputs(outcome: Outcome, job: Job) -> Outcome:
    names = {role: str(path) for role, path in job.outputs.items()}
    return outcome._replace(output=names.get("image"), kernel=names.get("kernel"), comparison=names.get("comparison"))


def _check_writable(path: Path) -> None:
    """Make the folder of an output and try it, so that a locked memory card fails before the slow part."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"cannot write in {path.parent} ({error.strerror}); choose a folder with --output") from None


def _encode(role: Role, path: Path, before: Picture, restored: Restored) -> bytes:
    if role == "kernel":
        return encode_kernel(kernel_suffix(path), np.asarray(restored.kernel))
    if role == "comparison":
        sheet = comparison(before, restored)
        return encode_image(format_for(path), sheet.pixels, sheet)
    return encode_image(format_for(path), np.asarray(restored.image), before)


def _outlier_share(inliers: np.ndarray, hidden: np.ndarray | None) -> float:
    """Of the pixels that can be seen."""
    outliers = inliers < OUTLIER_TRUST
    seen = outliers if hidden is None else outliers[~hidden]
    return np.count_nonzero(seen) / max(seen.size, 1)


@contextmanager
def _progress_bar(name: str) -> Iterator[Callable[[str, int, int], None]]:
    """A bar on standard error, if that is a terminal, as `deblur` reports to it."""
    layout = "{desc} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(desc=name, total=1, leave=False, disable=None, bar_format=layout) as bar:
        stage = None

        def show(label: str, done: int, total: int) -> None:
            nonlocal stage
            if label != stage:
                stage = label
                bar.set_description_str(f"{name}: {label}", refresh=False)
                bar.reset()
            bar.total = total
            bar.update(done - bar.n)

        yield show
