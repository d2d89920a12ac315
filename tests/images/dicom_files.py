"""Generate small synthetic breast images, and write them as DICOM files with pydicom."""

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.encaps import encapsulate

ENCODERS = {
    uid.JPEGLosslessSV1: lambda frame: imagecodecs.jpeg8_encode(frame, lossless=True, bitspersample=12),
    uid.JPEGLossless: lambda frame: imagecodecs.jpeg8_encode(
        frame, lossless=True, predictor=6, bitspersample=16
    ),
    uid.JPEGExtended12Bit: lambda frame: imagecodecs.jpeg8_encode(frame, level=95, bitspersample=12),
    uid.JPEGLSLossless: imagecodecs.jpegls_encode,
    uid.JPEG2000Lossless: lambda frame: imagecodecs.jpeg2k_encode(frame, codecformat="j2k", bitspersample=12),
}


def generate_tissue(rows=96, columns=64, seed=0):
    """Return a 12-bit image with the chest wall on the left that differs under every flip and rotation."""
    y, x = np.ogrid[:rows, :columns]
    depth = np.clip(1 - (x / (0.8 * columns)) ** 2 - ((y - 0.45 * rows) / (0.42 * rows)) ** 2, 0, 1) ** 0.5
    noise = np.random.default_rng(seed).integers(0, 120, (rows, columns), np.uint8)
    return np.where(depth > 0, 600 + 3000 * depth + noise, 100).astype(np.uint16)


def create_item(**attributes):
    """Return a `Dataset` with the given attributes."""
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def create_lut(first_value, entries, bits=12, name=None, *, use_ow_vr=True):
    """Return a LUT sequence item whose data have the VR OW, or else US."""
    entry = create_item(LUTExplanation=name)
    entry.add_new(
        "LUTDescriptor", "SS" if first_value < 0 else "US", [len(entries) % 65536, first_value, bits]
    )
    entries = np.asarray(entries, "<u2")
    entry.add_new("LUTData", *(("OW", entries.tobytes()) if use_ow_vr else ("US", entries.tolist())))
    return entry


def create_dataset(pixels=None, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """Return a mammography dataset of 2-D or 3-D `pixels`. An attribute passed as None is omitted."""
    pixels = generate_tissue() if pixels is None else pixels
    frames = pixels if pixels.ndim == 3 else [pixels]
    bits = 12 if pixels.itemsize == 2 else 8 * pixels.itemsize
    defaults = {
        "SOPClassUID": uid.DigitalMammographyXRayImageStorageForPresentation,
        "SOPInstanceUID": uid.generate_uid(),
        "Modality": "MG",
        "PatientID": "P1",
        "PatientName": "Sample^One",
        "StudyDate": "20240131",
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "NumberOfFrames": len(frames) if pixels.ndim == 3 else None,
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 8 * pixels.itemsize,
        "BitsStored": bits,
        "HighBit": attributes.get("BitsStored", bits) - 1,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
        "WindowCenter": 2048,
        "WindowWidth": 4096,
        "ImagerPixelSpacing": [0.1, 0.1],
    }
    dataset = create_item(
        **{key: value for key, value in (defaults | attributes).items() if value is not None}
    )
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian if syntax == uid.RLELossless else syntax
    if syntax in ENCODERS:
        dataset.PixelData = encapsulate([bytes(ENCODERS[syntax](frame)) for frame in frames])
    elif "PixelData" not in attributes:
        big_endian = syntax == uid.ExplicitVRBigEndian
        dataset.PixelData = (pixels.byteswap() if big_endian else pixels).tobytes()
    if syntax == uid.RLELossless:
        dataset.compress(syntax, encoding_plugin="pydicom")
    return dataset


def save_dataset(path, dataset):
    """Write `dataset` to `path`, creating its parent directories, and return `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    dataset.save_as(path, enforce_file_format=True)
    return path


def write_dicom(path, pixels=None, syntax=uid.ExplicitVRLittleEndian, **attributes):
    """Write the result of `create_dataset` to `path`, and return `path`."""
    return save_dataset(path, create_dataset(pixels, syntax, **attributes))
