"""What the command says: a closing line or a line of JSON for each photograph, advice, and errors."""

import json
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal, NamedTuple

# The errors whose message is meant for the user. Any other is a fault in hqdeblur, and is reported by its type.
EXPECTED = (ValueError, OSError, ImportError)

ADVICE = {
    "NO_BLUR": "no blur was found, so the picture is left as it was. If it is blurred, point --region at clear edges "
    "or give --kernel (disc:3, say, for missed focus), and add --overwrite",
    "UNTRUSTED_KERNEL": "the blur could not be estimated reliably, so the picture is left as it was. Try --region on a "
    "part with clear edges or another --kernel_size, or use the best guess anyway with --save_kernel and then "
    "--kernel; add --overwrite",
    "KERNEL_AT_EDGE": "the blur reaches the edge of its kernel and may be larger; try a larger --kernel_size, and add "
    "--overwrite",
    "ROLLED": "the camera rolled, so each part of the picture got its own kernel. The blur that is reported, saved or "
    "shown is the one at the centre",
}


class Outcome(NamedTuple):
    """What became of one input. The fields are the keys of --json."""

    input: str
    result: Literal["done", "unchanged", "skipped", "failed"]
    reason: str | None = None
    output: str | None = None
    kernel: str | None = None
    comparison: str | None = None
    blur_width: int | None = None
    blur_height: int | None = None
    noise: float | None = None
    outliers: float | None = None
    status: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    seconds: float | None = None


def describe(error: Exception, source: Path | None = None) -> str:
    """An error in one line. The name of `source` is left out, for the caller to put first."""
    if isinstance(error, OSError) and error.strerror:
        text = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    elif isinstance(error, EXPECTED):
        text = str(error)
    else:
        text = f"{type(error).__name__}: {error}"
    return " ".join(text.removeprefix(f"{source}: ").splitlines())


def complain(message: str) -> None:
    """Print an error or a piece of advice."""
    print(f"hqdeblur: {message}", file=sys.stderr)


def announce(outcome: Outcome, *, as_json: bool) -> None:
    """Print the result on standard output, and errors and advice on standard error."""
    if as_json:
        print(json.dumps(outcome._asdict()))
    elif outcome.result != "failed":
        print(closing_line(outcome))
    errors = [outcome.reason] if outcome.result == "failed" else []
    for message in (*errors, *outcome.notes, *(ADVICE[name] for name in outcome.status if name in ADVICE)):
        complain(f"{outcome.input}: {message}")


def closing_line(outcome: Outcome) -> str:
    """Where the result went, with the size of the blur, the noise and the share of outliers."""
    if outcome.result == "skipped":
        return f"{outcome.input}: skipped, as {outcome.reason}"
    written = ", ".join(filter(None, [outcome.output, outcome.kernel, outcome.comparison]))
    blur = (
        "left as it was" if outcome.result == "unchanged" else f"blur {outcome.blur_width} x {outcome.blur_height} px"
    )
    figures = f"{blur}, noise {outcome.noise:.2%}, outliers {outcome.outliers:.1%}, {outcome.seconds:.1f} s"
    return f"{outcome.input} -> {written}: {figures}"


def tally(outcomes: Sequence[Outcome]) -> str:
    """The last line of a run over several files."""
    counts = Counter(outcome.result for outcome in outcomes)
    return ", ".join(f"{counts[name]} {name}" for name in ("done", "unchanged", "skipped", "failed") if counts[name])
