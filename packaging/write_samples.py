"""Write the small files that `mammoview --self-test` decodes: `python packaging/write_samples.py`."""

from pathlib import Path

import numpy as np
from PIL import Image
from pydicom import uid

from mammoview.session.self_test import generate_sample_pixels
from tests.images import dicom_files

SAMPLES_DIRECTORY = Path(__file__).resolve().parents[1] / "resources" / "samples"
SYNTAXES = {
    "uncompressed": uid.ExplicitVRLittleEndian,
    "jpeg-lossless": uid.JPEGLosslessSV1,
    "jpeg-12-bit-lossy": uid.JPEGExtended12Bit,
    "jpeg-ls": uid.JPEGLSLossless,
    "jpeg-2000": uid.JPEG2000Lossless,
    "rle": uid.RLELossless,
}


def main() -> None:
    """Write a sample for each transfer syntax and raster format."""
    pixels = generate_sample_pixels()
    for name, syntax in SYNTAXES.items():
        dicom_files.write_dicom(
            SAMPLES_DIRECTORY / f"{name}.dcm",
            pixels,
            syntax,
            PatientID=None,
            PatientName=None,
            StudyDate=None,
        )
    image = Image.fromarray((pixels // 16).astype(np.uint8))
    image.save(SAMPLES_DIRECTORY / "picture.pgm")
    image.save(SAMPLES_DIRECTORY / "picture.png")
    image.save(SAMPLES_DIRECTORY / "picture.tif", compression="tiff_lzw")
    image.save(SAMPLES_DIRECTORY / "picture-lossy.jpg", quality=95)


if __name__ == "__main__":
    main()
