"""The flags of every experiment, and measurements that are kept in a CSV file so that a killed run resumes."""

import csv
import hashlib
import io
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from absl import app, flags
from skimage.metrics import structural_similarity
from tqdm import tqdm

from experiments.support import datasets
from experiments.support.contenders import CONTENDERS, noise_type
from hqdeblur.files.atomic import write_whole
from hqdeblur.metrics import aligned_psnr, psnr

Row = dict[str, Any]
KEYS = ("set", "case", "method")


class Run(NamedTuple):
    """Where results go, where the data is (None in a quick run), and how many cases of each set to take."""

    out: Path
    data: Path | None
    count: int | None = None

    def cases(self, name: str, most: int | None = None) -> list[Callable[[], datasets.Case]]:
        """Builders of the cases of a set."""
        return datasets.load(name, self.data, self.count)[:most]

    def path(self, name: str) -> Path:
        """A file among the results. Those of a quick run have their own names, and are never taken for real ones."""
        self.out.mkdir(parents=True, exist_ok=True)
        return self.out / (name if self.data else f"quick-{name}")


def launch(experiment: Callable[[Run], None]) -> None:
    """Runs an experiment from the command line."""
    out = flags.DEFINE_string("out", None, "The folder for results.", required=True)
    data = flags.DEFINE_string("data", "data", "The folder of data, laid out as data_specs/ says.")
    quick = flags.DEFINE_bool("quick", False, "Run on two small stand-in cases, which need no data.")
    count = flags.DEFINE_integer("count", None, "Cases to take from each set; all by default.", lower_bound=1)

    def main(arguments: Sequence[str]) -> None:
        if arguments[1:]:
            raise app.UsageError(f"unexpected {arguments[1]!r}")
        try:
            experiment(Run(Path(out.value), None if quick.value else Path(data.value), count.value))
        except FileNotFoundError as error:
            sys.exit(str(error))

    app.run(main)


def write_csv(path: Path, rows: Iterable[Row]) -> None:
    """Rows as a CSV file. Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    rows, text = list(rows), io.StringIO()
    writer = csv.DictWriter(text, list(dict.fromkeys(key for row in rows for key in row)))
    writer.writeheader()
    for row in rows:
        writer.writerow(
            {k: f"'{v}" if isinstance(v, str) and v.startswith(tuple("=+-@'")) else v for k, v in row.items()}
        )
    write_whole(path, text.getvalue().encode(), overwrite=True)


def read_csv(path: Path) -> dict[tuple[str, ...], Row]:
    """The rows that `write_csv` wrote, by their `KEYS`. There are none if the file is not there."""
    if not path.exists():
        return {}
    with path.open(newline="", encoding="utf-8") as file:
        rows = [
            {k: v.removeprefix("'") if k in (*KEYS, "digest") else float(v) for k, v in row.items() if v}
            for row in csv.DictReader(file)
        ]
    return {tuple(row[key] for key in KEYS): row for row in rows}


def measure(
    run: Run,
    name: str,
    sets: Mapping[str, int | None],
    methods: Sequence[str],
    work: Callable[[str, datasets.Case, str], Row],
) -> list[Row]:
    """`work(set, case, method)` on at most the given cases of each set, unless `name`.csv has it for that input."""
    path, rows = run.path(f"{name}.csv"), []
    kept, saved = read_csv(path), time.monotonic()
    jobs = [(set_name, build) for set_name, most in sets.items() for build in run.cases(set_name, most)]
    try:
        for set_name, build in tqdm(jobs, name):
            case = build()
            digest = hashlib.sha256(case.blurred.tobytes()).hexdigest()[:8]
            for method in methods:
                key = set_name, case.name, method
                if kept.get(key, {}).get("digest") != digest:
                    kept[key] = {**dict(zip(KEYS, key)), "digest": digest, **work(set_name, case, method)}
                rows.append(kept[key])
            if time.monotonic() > saved + 5:
                write_csv(path, kept.values())
                saved = time.monotonic()
    finally:
        write_csv(path, kept.values())
    return rows


def restore_and_score(set_name: str, case: datasets.Case, method: str) -> Row:
    """The PSNR and seconds of a contender that is given the kernel, and its SSIM if the truth is aligned."""
    started = time.perf_counter()
    result = np.clip(CONTENDERS[method](case, noise_type(set_name)), 0, 1)
    row = {"seconds": time.perf_counter() - started}
    if case.reach:
        return row | {"psnr": aligned_psnr(result, case.sharp, case.reach)}
    sharp, channels = case.sharp.astype(np.float32), -1 if result.ndim == 3 else None
    settings = {"gaussian_weights": True, "use_sample_covariance": False}  # those of Wang et al. 2004
    ssim = structural_similarity(result, sharp, data_range=1, channel_axis=channels, **settings)
    return row | {"psnr": float(psnr(result, case.sharp)), "ssim": float(ssim)}


def column(rows: Iterable[Row], field: str, **where: str) -> np.ndarray:
    """One field of the rows that match."""
    return np.array([row[field] for row in rows if field in row and all(row[k] == v for k, v in where.items())])
