"""Writing of a study's results as DICOM files."""

from collections.abc import Sequence
from pathlib import Path

from pydicom.dataset import Dataset
from pydicom.valuerep import CUSTOMIZABLE_CHARSET_VR

from mammoview.atomic_files import replace_atomically
from mammoview.export.dicom.secondary_capture import build_secondary_captures
from mammoview.export.dicom.structured_report import AnnotatedImage, build_structured_report
from mammoview.images.dicom.attributes import choose_character_set
from mammoview.values import Array, ProgressCallback, ignore_progress


def write_dicom_results(
    output_directory: Path,
    images: Sequence[AnnotatedImage],
    pages: Sequence[Array] = (),
    progress: ProgressCallback = ignore_progress,
) -> list[Path]:
    """Write a structured report of the annotations on `images`, and a secondary capture of each page.

    `pages` are uint8 RGB, shape (rows, columns, 3). Returns the paths, the report first. File names come from
    new UIDs, so no file is overwritten.
    """
    progress("Writing the results", 0, 1 + len(pages))
    datasets = [("report", build_structured_report(images))]
    datasets += [("capture", capture) for capture in build_secondary_captures(pages, images[0].header)]
    progress("Writing the results", 1, 1 + len(pages))
    output_directory.mkdir(parents=True, exist_ok=True)
    return [
        _save_dataset(dataset, output_directory / f"{prefix}-{dataset.SOPInstanceUID[-12:]}.dcm")
        for prefix, dataset in datasets
    ]


def _save_dataset(dataset: Dataset, path: Path) -> Path:
    texts = (str(element.value) for element in dataset.iterall() if element.VR in CUSTOMIZABLE_CHARSET_VR)
    if character_set := choose_character_set(texts):
        dataset.SpecificCharacterSet = character_set
    with replace_atomically(path, access="private") as temporary_path:
        dataset.save_as(temporary_path, enforce_file_format=True)
    return path
