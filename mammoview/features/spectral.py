"""The last group of the statistical set: two measures of the block cosine transform, and the radius."""

import math

import numpy as np

from mammoview.features.histogram import compute_entropy
from mammoview.features.region import FeatureFamily, MaskedRegion
from mammoview.values import Array

BLOCK_SIZE = 8


def _split_into_blocks(image: Array) -> Array:
    """Return (block row, block column, BLOCK_SIZE, BLOCK_SIZE) blocks of the zero-padded image."""
    padded = np.pad(image, [(0, -side % BLOCK_SIZE) for side in image.shape])
    return padded.reshape(len(padded) // BLOCK_SIZE, BLOCK_SIZE, -1, BLOCK_SIZE).swapaxes(1, 2)


def _compute_spectral_features(region: MaskedRegion) -> Array:
    """Return block activity, spectral entropy in bits, and the equivalent radius in pixels.

    Activity is A = sum |X| and the entropy is that of |X| / A, each averaged over the blocks that touch the
    region. X is the block's DCT in gray levels, without the DC term, which would dominate.
    """
    from scipy.fft import dctn

    blocks = _split_into_blocks(region.zero_mean_pixels)[_split_into_blocks(region.mask).any(axis=(2, 3))]
    magnitudes = np.abs(dctn(blocks, axes=(1, 2), norm="ortho")).reshape(len(blocks), -1)[:, 1:]
    activity = magnitudes.sum(axis=1, dtype=float)
    probabilities = magnitudes / np.where(activity > 0, activity, 1)[:, None]
    return np.array(
        [activity.mean(), compute_entropy(probabilities).mean(), math.sqrt(region.histogram.sum() / math.pi)]
    )


SPECTRAL = FeatureFamily(
    "spectral", (("block_activity", "spectral_entropy", "radius"),), _compute_spectral_features
)
