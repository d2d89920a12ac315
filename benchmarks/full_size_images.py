"""Resize generated images to the size of a digital detector."""

import cv2
import numpy as np
from pydicom.uid import generate_uid

from mammoview.values import WORKING_SPACING_MM
from tests.images import dicom_files

DETECTOR_SHAPE = 4096, 3328


def resize_to_detector(pixels, shape=DETECTOR_SHAPE):
    """Return 8-bit `pixels` as 12-bit values of `shape`, keeping the aspect ratio and chest wall side."""
    zoom = min(np.divide(shape, pixels.shape))
    resized = cv2.resize(pixels.astype(np.uint16) * 16, None, fx=zoom, fy=zoom)
    padding_rows, padding_columns = np.subtract(shape, resized.shape)
    is_chest_wall_right = resized[:, -1].mean() > resized[:, 0].mean()
    return np.pad(
        resized, ((0, padding_rows), (padding_columns, 0) if is_chest_wall_right else (0, padding_columns))
    )


def write_full_size_dicom(path, pixels, **attributes):
    """Write working-grid `pixels` as a detector-size DICOM image with matching spacing; return its path."""
    spacing = round(WORKING_SPACING_MM / min(np.divide(DETECTOR_SHAPE, pixels.shape)), 4)
    uids = {"StudyInstanceUID": generate_uid(), "SeriesInstanceUID": generate_uid()}
    return dicom_files.write_dicom(
        path, resize_to_detector(pixels), ImagerPixelSpacing=[spacing] * 2, **uids | attributes
    )
