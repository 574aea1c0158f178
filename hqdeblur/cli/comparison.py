"""The picture of --compare: before and after, above the kernel and the trust map."""

import math

import numpy as np
from PIL import Image, ImageDraw

from hqdeblur import kernels
from hqdeblur.files.images import displayable
from hqdeblur.files.picture import Metadata, Picture, convert
from hqdeblur.result import Restored

LONGEST_PANEL = 1200  # pixels; a larger photograph is reduced
NARROWEST_PANEL = 260  # room for a caption
CAPTION, GAP = 32, 8
GROUND = (32, 32, 32)


def comparison(before: Picture, restored: Restored) -> Picture:
    """Four captioned panels, in the colour space of `before`."""
    kernel = np.asarray(restored.kernel)
    blurred, sharp = (_panel(displayable(np.asarray(image), before, np.uint8)) for image in (before, restored.image))
    width, height = max(blurred.width, NARROWEST_PANEL), max(blurred.height, NARROWEST_PANEL // 2)
    zoom = min(height / kernel.shape[0], width / kernel.shape[1])
    size = (math.ceil(zoom * kernel.shape[1]), math.ceil(zoom * kernel.shape[0]))
    drawn = Image.fromarray(convert(kernel / kernel.max(), np.uint8)).resize(size, Image.Resampling.NEAREST)
    panels = {
        "Before": blurred,
        "After": sharp,
        "Kernel: a blur of {1} x {0} px".format(*kernels.extent(kernel)): drawn,
        "Trust: dark pixels were set aside": _panel(convert(np.asarray(restored.inliers), np.uint8)),
    }

    sheet = Image.new("RGB", (2 * width + 3 * GAP, 2 * (height + CAPTION) + GAP), GROUND)
    for index, (caption, panel) in enumerate(panels.items()):
        left, top = GAP + index % 2 * (width + GAP), index // 2 * (height + CAPTION)
        ImageDraw.Draw(sheet).text((left, top + GAP), caption, fill="white", font_size=16)
        sheet.paste(panel, (left, top + CAPTION))
    return Picture(np.asarray(sheet), metadata=Metadata(icc=before.metadata.icc if before.pixels.ndim == 3 else None))


def _panel(pixels: np.ndarray) -> Image.Image:
    panel = Image.fromarray(pixels)
    panel.thumbnail((LONGEST_PANEL, LONGEST_PANEL), Image.Resampling.LANCZOS)
    return panel
