"""Fixtures for the image reader tests."""

import pytest

from mammoview.images.readers import read_mammogram
from tests.images.dicom_files import write_dicom


@pytest.fixture
def round_trip_dicom(tmp_path):
    """Return a function that writes a DICOM file and reads it back as a `Mammogram`."""
    return lambda *arguments, **attributes: read_mammogram(
        write_dicom(tmp_path / "image.dcm", *arguments, **attributes)
    )
