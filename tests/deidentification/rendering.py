"""Text burned into images, for the tests and for the measurement on real images."""

from pathlib import Path

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

FONTS = ("DejaVuSans", "DejaVuSans-Bold", "DejaVuSansMono", "DejaVuSerif", "STIXGeneral", "cmss10")
_CAPITAL_HEIGHT = 0.72
"""As a fraction of a font's size."""


def render_text(text, height, font="DejaVuSans", angle=0):
    """Return the opacity of anti-aliased text, from 0 to 1. `height` is a capital's, in pixels."""
    path = Path(matplotlib.get_data_path(), "fonts", "ttf", f"{font}.ttf")
    typeface = ImageFont.truetype(path, height / _CAPITAL_HEIGHT)
    layer = Image.new("L", (round(typeface.getlength(text)) + 8, round(2 * height)))
    ImageDraw.Draw(layer).text((4, 4), text, 255, typeface)
    layer = layer.rotate(angle, Image.Resampling.BILINEAR, expand=True)
    return np.asarray(layer.crop(layer.getbbox())) / 255


def burn_text(pixels, opacity, center, intensity=255):
    """Return a copy of `pixels` with the text around `center` (x, y), and the mask of its strokes."""
    size = np.minimum(opacity.shape, pixels.shape)
    top, left = np.clip(np.subtract(center[::-1], size // 2), 0, pixels.shape - size).astype(int)
    box, opacity = np.s_[top : top + size[0], left : left + size[1]], opacity[: size[0], : size[1]]
    burned, strokes = pixels.copy(), np.zeros(pixels.shape, bool)
    burned[box] = np.rint(pixels[box] * (1 - opacity) + intensity * opacity)
    strokes[box] = opacity > 0.5
    return burned, strokes
