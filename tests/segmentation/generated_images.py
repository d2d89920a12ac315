"""Generated images for the segmentation tests."""

from functools import cache

import numpy as np

from mammoview.images.working_image import to_working_image
from mammoview.segmentation.masks import compute_equivalent_circle
from mammoview.sources.synthetic import generate_image as generate
from mammoview.values.geometry import Grid
from mammoview.values.image import ImageHeader, WorkingImage


@cache
def generate_image(seed=1, **options):
    """Return a working image and its ground truth, whose masks are on the working grid."""
    truth = generate(seed, **options)
    return to_working_image(truth.mammogram), truth


def create_working_image(pixels, view=None, **header):
    pixels = np.ascontiguousarray(np.clip(pixels, 0, 255).round().astype(np.uint8))
    return WorkingImage(
        ImageHeader("generated", view=view, **header), pixels, Grid(pixels.shape, pixels.shape), ""
    )


def find_center(mask):
    circle = compute_equivalent_circle(mask)
    return circle.x, circle.y
