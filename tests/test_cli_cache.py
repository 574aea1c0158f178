import os
import subprocess
import sys

import numpy as np
import pytest
from pictures import scene
from PIL import Image


@pytest.mark.slow
def test_the_command_keeps_compiled_code_and_does_without_a_damaged_or_locked_cache(tmp_path):
    Image.fromarray(np.uint8(255 * scene(40))).save(tmp_path / "photo.png")

    def run(cache):
        command = [sys.executable, "-m", "hqdeblur", "photo.png", "--kernel=disc:2", "--method=tv-l2", "--overwrite"]
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": str(cache)}
        assert subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, check=True).stderr == b""
        return (tmp_path / "photo.deblurred.png").read_bytes()

    first, entries = run(tmp_path / "cache"), list(tmp_path.glob("cache/*-cache"))
    assert entries
    assert run(tmp_path / "cache") == first
    for entry in entries:
        entry.write_bytes(entry.read_bytes()[:100])
    assert run(tmp_path / "cache") == run(tmp_path / "photo.png/cache") == first
