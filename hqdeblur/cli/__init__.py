"""The `hqdeblur` command. JAX and the decoders are imported only once there is work for them."""

import io
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from enum import IntEnum
from typing import NoReturn

from platformdirs import user_cache_dir

from hqdeblur.cli import report
from hqdeblur.cli.jobs import plan
from hqdeblur.cli.options import parse, usage

CACHE_BYTES = 200_000_000


class Exit(IntEnum):
    """The exit codes. Ctrl-C and `kill` end the command by their signals, which shells report as 130 and 143."""

    DONE = 0
    FILE_FAILED = 1
    BAD_COMMAND = 2


def main(arguments: Sequence[str]) -> Exit:
    """Run the command on `arguments`, which do not include its own name."""
    try:
        options = parse(arguments)
        if options.help:
            print(usage())
            return Exit.DONE
        jobs = plan(options)

        from hqdeblur.cli.work import Worker

        worker = Worker(options)
    except report.EXPECTED as error:
        report.complain(report.describe(error))
        return Exit.BAD_COMMAND

    outcomes = []
    for number, job in enumerate(jobs, 1):
        outcomes.append(worker.attempt(job, f"{number}/{len(jobs)} " if len(jobs) > 1 else ""))
        report.announce(outcomes[-1], as_json=options.json)
    if len(jobs) > 1 and not options.json:
        print(report.tally(outcomes))
    return Exit.FILE_FAILED if any(outcome.result == "failed" for outcome in outcomes) else Exit.DONE


def run() -> None:
    """The entry point: `main`, with the settings that belong to a whole process."""
    for decoder in ("tifffile", "imagecodecs", "PIL"):  # they log what the one-line error already says
        logging.getLogger(decoder).setLevel(logging.CRITICAL)
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    _keep_compiled_code()
    signal.signal(signal.SIGTERM, _interrupt)
    try:
        sys.exit(main(sys.argv[1:]))
    except BrokenPipeError:  # the reader has gone, as `head` does
        os._exit(Exit.FILE_FAILED)
    except KeyboardInterrupt as interruption:
        report.complain("stopped; run the same command again to carry on")
        # Dying of the signal itself, and not by an exit code, is what stops a shell's loop too.
        (number,) = interruption.args or (signal.SIGINT,)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)


def _keep_compiled_code() -> None:
    """Turns on JAX's cache, which spares later runs most of their first half minute. It is never needed."""
    os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", user_cache_dir("hqdeblur"))
    os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(CACHE_BYTES))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")
    warnings.filterwarnings("ignore", "Error (reading|writing) persistent compilation cache")


def _interrupt(number: int, frame: object) -> NoReturn:
    """Treat `kill` as Ctrl-C, whose exception removes a partly written file on its way out."""
    raise KeyboardInterrupt(number)
