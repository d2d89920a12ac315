"""The DICOM implementation of `ImageFile`."""

from dataclasses import replace
from typing import BinaryIO

from pydicom.dataset import Dataset
from pydicom.uid import MediaStorageDirectoryStorage

from mammoview.errors import ImageError
from mammoview.images.decoded_frame import DecodedFrame
from mammoview.images.dicom.attributes import get_sop_class, get_strings, get_values, read_dataset
from mammoview.images.dicom.grayscale import (
    apply_beam_polarity,
    get_zero_exposure_value,
    read_grayscale_transform,
)
from mammoview.images.dicom.header import parse_header
from mammoview.images.dicom.image_kinds import validate_mammogram
from mammoview.images.dicom.overlays import compute_shutter_mask, read_overlay_planes
from mammoview.images.dicom.pixel_data import find_pixel_data
from mammoview.images.validation import AnnotationFileError, DicomDirError, NotAnImageError
from mammoview.values.image import GrayscaleTransform, ImageHeader


class DicomFile:
    """A DICOM image. The header is read on construction, and frames on demand."""

    def __init__(self, stream: BinaryIO, header: ImageHeader) -> None:
        self.dataset = read_dataset(stream)
        pixel_data = find_pixel_data(self.dataset, stream)
        if pixel_data is None:
            raise _build_no_pixel_data_error(self.dataset)
        validate_mammogram(self.dataset)
        self.pixel_data = pixel_data
        self._base_header = replace(header, shape=pixel_data.shape, is_lossy=pixel_data.is_lossy())
        self.header, self.orientation = parse_header(self.dataset, self._base_header, 0)

    def decode_frame(self, frame: int) -> DecodedFrame:
        header, orientation = (
            parse_header(self.dataset, self._base_header, frame) if frame else (self.header, self.orientation)
        )
        grayscale = read_grayscale_transform(self.dataset, frame)
        zero_exposure_value = None
        if header.is_for_processing:
            grayscale = apply_beam_polarity(grayscale, self.dataset, frame)
            zero_exposure_value = get_zero_exposure_value(self.dataset, frame)
        return DecodedFrame(
            header,
            self.pixel_data.read_frame(frame, header.frame_count, _get_white_value(grayscale)),
            orientation,
            grayscale,
            bits_stored=min(16, self.pixel_data.bits_stored),
            zero_exposure_value=zero_exposure_value,
            shutter_mask=compute_shutter_mask(
                self.dataset, frame, self.pixel_data.shape, header.aspect_ratio
            ),
            overlay_planes=read_overlay_planes(self.dataset, frame),
        )


def _get_white_value(grayscale: GrayscaleTransform) -> float:
    """Return the stored value at the upper end of the first window, or 0 if unknown."""
    if not grayscale.windows or grayscale.modality_lut is not None:
        return 0
    return (
        grayscale.windows[0].center + grayscale.windows[0].width / 2 - grayscale.intercept
    ) / grayscale.slope


def _build_no_pixel_data_error(dataset: Dataset) -> ImageError:
    sop_class = get_sop_class(dataset)
    records = get_values(dataset, "DirectoryRecordSequence")
    if records or sop_class == MediaStorageDirectoryStorage:
        error = DicomDirError("it is a DICOMDIR, which lists images and holds none")
        error.referenced_files = [
            "/".join(path) for record in records if (path := get_strings(record, "ReferencedFileID"))
        ]
        return error
    if sop_class.keyword and "Image" not in sop_class.name:
        has_annotations = "Softcopy Presentation State" in sop_class.name or " SR " in sop_class.name
        return (AnnotationFileError if has_annotations else NotAnImageError)(
            f"the DICOM file has no pixel data: it is of the kind {sop_class.name}"
        )
    return ImageError("the DICOM file has no pixel data: it is truncated, or is a header alone")
