"""The images and masks that the segmentation steps produce, for display and export."""

from pathlib import Path

from mammoview.deidentification.pixels import Redaction
from mammoview.images.png_writer import write_png
from mammoview.segmentation.masks import apply_mask
from mammoview.values import Array, Mask
from mammoview.values.image import WorkingImage
from mammoview.values.segmentation import Segmentation

MASK_NAMES = ("breast", "labels", "pectoral", "roi")
"""The masks that every segmentation has."""
IMPLANT_MASK_NAME = "implant"


def render_step_images(image: WorkingImage, segmentation: Segmentation) -> dict[str, Array]:
    """Return the 8-bit image after each step, on the working grid, keyed by title in step order."""
    anatomy = segmentation.anatomy
    return {
        "original": image.pixels,
        "labels off": anatomy.pixels,
        "pectoral off": apply_mask(anatomy.pixels, anatomy.tissue),
        "smoothed": segmentation.smoothed_pixels,
        "region": apply_mask(anatomy.pixels, segmentation.region.mask),
    }


def get_step_masks(segmentation: Segmentation) -> dict[str, Mask]:
    """Return the masks on the working grid, keyed by `MASK_NAMES` and, with an implant, `IMPLANT_MASK_NAME`.

    The breast mask includes the pectoral muscle and the implant.
    """
    masks = (
        segmentation.breast.mask,
        segmentation.breast.label_mask,
        segmentation.pectoral.mask,
        segmentation.region.mask,
    )
    masks_by_name, implant = dict(zip(MASK_NAMES, masks, strict=True)), segmentation.breast.implant
    return masks_by_name if implant is None else masks_by_name | {IMPLANT_MASK_NAME: implant}


def write_masks(directory: Path, image: WorkingImage, segmentation: Segmentation) -> None:
    """Write each mask of `get_step_masks` as a PNG of 0 and 255 on the stored file's grid.

    The masks are redacted first, so that none reproduces burned-in text.
    """
    segmentation = Redaction.from_working_image(image).apply_to_segmentation(segmentation, image.pixels)
    directory.mkdir(parents=True, exist_ok=True)
    # An implant mask left by an earlier run would be attributed to this image.
    (directory / f"{IMPLANT_MASK_NAME}.png").unlink(missing_ok=True)
    for name, mask in get_step_masks(segmentation).items():
        write_png(directory / f"{name}.png", image.grid.mask_to_stored(mask))
