"""Generated tissue textures and irregular regions."""

import numpy as np
from scipy import ndimage

from mammoview.features.feature_sets import FEATURE_SETS


def generate_tissue(shape, seed=0):
    """Return an 8-bit anisotropic texture with structure at several scales."""
    random = np.random.default_rng(seed)
    scales = ((0, 0, 3), (1, 2, 8), (6, 3, 14), (14, 14, 14))
    layers = [ndimage.gaussian_filter(random.normal(size=shape), scale[:2]) for scale in scales]
    gray = 130 + sum(scale[2] * layer / layer.std() for scale, layer in zip(scales, layers, strict=True))
    return np.clip(gray, 0, 255).astype(np.uint8)


def generate_irregular_region(height, width, seed=0):
    """Return pixels and a tilted elliptical mask with a rough edge, holes and islands."""
    pixels = generate_tissue((height + 21, width + 30), seed)
    y, x = np.indices(pixels.shape)
    y, x = 2 * (y - 10) / height - 1, 2 * (x - 17) / width - 1
    roughness = (generate_tissue(pixels.shape, seed + 1) - 130.0) / 200
    return pixels, (x * x + y * y + 0.4 * x * y + roughness < 0.9) & (pixels > 95)


def compute_named_features(set_name, pixels, mask):
    return dict(zip(FEATURE_SETS[set_name].names, FEATURE_SETS[set_name].compute(pixels, mask), strict=True))
