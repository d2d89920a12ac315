"""Segmentation and step previews for an open image. Imported on a worker, since its imports are slow."""

from dataclasses import replace

import cv2
import numpy as np

from mammoview import pipeline
from mammoview.errors import RegionError
from mammoview.images.working_image import to_working_image
from mammoview.segmentation.masks import compute_bounding_box
from mammoview.values import Array
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.segmentation import Segmentation, SegmentationSettings


def segment_image(
    image: Mammogram | WorkingImage, settings: SegmentationSettings, previous: Segmentation | None
) -> tuple[WorkingImage, Segmentation]:
    """Return the working image and its segmentation, reusing unchanged steps of `previous`."""
    working_image = image if isinstance(image, WorkingImage) else to_working_image(image)
    try:
        return working_image, pipeline.segment_image(working_image, settings, previous)
    except RegionError:
        # Dragging the breast threshold may exclude the seed point. Continue without the seed.
        if previous is None or settings.breast_threshold == previous.settings.breast_threshold:
            raise
        return working_image, pipeline.segment_image(
            working_image, replace(settings, seed=None, radius=None), previous
        )


def render_step_previews(
    working_image: WorkingImage, segmentation: Segmentation, size: int
) -> dict[str, tuple[Array, Array]]:
    """Return, by step name, the image after that step and its thumbnail.

    The image is on the working grid. The thumbnail is `size` pixels square, in display orientation.
    """
    previews = {}
    for step, pixels in pipeline.render_step_images(working_image, segmentation).items():
        cropped = (
            pixels[compute_bounding_box(segmentation.region.mask, margin=12)] if step == "region" else pixels
        )
        padding = max(cropped.shape) - np.array(cropped.shape)
        square = np.pad(cropped, np.column_stack((padding // 2, padding - padding // 2)))
        thumbnail = cv2.resize(square, (size, size), interpolation=cv2.INTER_AREA)
        previews[step] = pixels, thumbnail[:, ::-1] if working_image.header.mirrored else thumbnail
    return previews
