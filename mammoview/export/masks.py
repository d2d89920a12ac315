"""Export of an image's segmentation masks."""

from itertools import chain, count
from pathlib import Path

from mammoview.library.privacy import build_anonymous_name
from mammoview.pipeline import write_masks
from mammoview.values.image import WorkingImage
from mammoview.values.segmentation import Segmentation


def write_masks_to_new_directory(
    parent_directory: Path, image: WorkingImage, segmentation: Segmentation, *, patient_details: bool
) -> Path:
    """Write the masks to a new subdirectory of `parent_directory`, and return it.

    Different patients' files often share a name, so an existing name gets a numeric suffix. Without
    `patient_details`, the name is anonymous.
    """
    header = image.header
    name = header.name if patient_details else build_anonymous_name(image.digest, header.side, header.view)
    names = chain([name], (f"{name} ({suffix})" for suffix in count(2)))
    output_directory = next(
        parent_directory / candidate_name
        for candidate_name in names
        if not (parent_directory / candidate_name).exists()
    )
    write_masks(output_directory, image, segmentation)
    return output_directory
