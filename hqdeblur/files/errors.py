"""One plain error for whatever a decoder makes of a bad file."""

import importlib
import textwrap
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from PIL.Image import DecompressionBombError

from hqdeblur.limits import MAX_PIXELS

PAST_THE_LIMIT = f"past the limit of {MAX_PIXELS // 10**6} megapixels"


class Refused(ValueError):
    """A file that is turned down for a known reason, which the message gives in the user's terms."""


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn every failure to decode `path` into a one-line ValueError that names the file.

    Given damaged data, decoders raise almost any exception, and warn of details that users cannot act on.
    """
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            yield
    except Refused as error:
        raise ValueError(f"{path}: {error}") from None
    except DecompressionBombError:  # Pillow's WebP reader applies a limit just above ours before it tells the size
        raise ValueError(f"{path}: is {PAST_THE_LIMIT}") from None
    except ImportError:
        raise
    except Exception as error:
        detail = textwrap.shorten(str(error), 120, placeholder=" ...") or type(error).__name__
        raise ValueError(f"{path}: damaged or unsupported {kind} file ({detail})") from error


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(f"{purpose} need {module}: pip install 'hqdeblur[{extra}]'") from error
