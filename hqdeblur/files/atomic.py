"""Writes a file whole or not at all."""

import errno
import os
import secrets
from pathlib import Path


def write_whole(path: str | os.PathLike[str], data: bytes, *, overwrite: bool) -> None:
    """Writes to a hidden file beside `path` and renames it, so that no failure leaves a part under that name.

    Raises:
        FileExistsError: if `path` exists and `overwrite` is false.
    """
    path = Path(path)
    partial = path.with_name(f".hqdeblur-{secrets.token_hex(6)}.partial")
    try:
        with open(partial, "xb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        if not overwrite and os.path.lexists(path):  # not a hard link, which memory cards cannot make
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST))
        os.replace(partial, path)
    except OSError as error:
        raise type(error)(error.errno, error.strerror or str(error), str(path)) from None
    finally:
        partial.unlink(missing_ok=True)
