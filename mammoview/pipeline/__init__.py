"""The segmentation pipeline, shared by the window, the commands, library builds and evaluation."""

from mammoview.pipeline.crop_steps import get_crop_circle
from mammoview.pipeline.step_outputs import (
    IMPLANT_MASK_NAME,
    MASK_NAMES,
    get_step_masks,
    render_step_images,
    write_masks,
)
from mammoview.pipeline.steps import (
    PointOrCircle,
    build_settings,
    segment_anatomy,
    segment_image,
    segment_region_at,
)

__all__ = [
    "IMPLANT_MASK_NAME",
    "MASK_NAMES",
    "PointOrCircle",
    "build_settings",
    "get_crop_circle",
    "get_step_masks",
    "render_step_images",
    "segment_anatomy",
    "segment_image",
    "segment_region_at",
    "write_masks",
]
