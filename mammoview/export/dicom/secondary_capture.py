"""Secondary Capture instances of rendered pages."""

from collections.abc import Sequence

from pydicom.dataset import Dataset
from pydicom.uid import SecondaryCaptureImageStorage, generate_uid

from mammoview.export.dicom.study_reference import build_reference_dataset, create_instance
from mammoview.session.formatting import RESEARCH_DISCLAIMER
from mammoview.values import Array
from mammoview.values.image import ImageHeader

SERIES_NUMBER = 9001


def build_secondary_captures(pages: Sequence[Array], header: ImageHeader) -> list[Dataset]:
    """Return one instance for each page, as a new series in the study of `header`.

    `pages` are uint8 RGB, shape (rows, columns, 3).
    """
    reference, series_uid = build_reference_dataset(header), generate_uid(None)
    captures = []
    for instance_number, page in enumerate(pages, 1):
        capture = create_instance(reference, SecondaryCaptureImageStorage, SERIES_NUMBER, "Similar cases")
        capture.SeriesInstanceUID, capture.InstanceNumber = series_uid, instance_number
        capture.set_pixel_data(page, "RGB", bits_stored=8, generate_instance_uid=False)
        capture.Modality, capture.ConversionType = "OT", "DI"
        capture.ImageType = ["DERIVED", "SECONDARY", "OTHER"]
        capture.DateOfSecondaryCapture = capture.ContentDate
        capture.TimeOfSecondaryCapture = capture.ContentTime
        capture.PatientOrientation = None
        capture.Laterality = header.side
        capture.ImageComments = RESEARCH_DISCLAIMER
        capture.BurnedInAnnotation = "YES"
        captures.append(capture)
    return captures
