"""The record that a writer stores, its keys, and the binary encoding of its working image."""

import hashlib
import json
import struct
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from mammoview.store.case_serialization import pack_circle
from mammoview.store.provenance import CaseProvenance
from mammoview.store.tiles import TiledImage
from mammoview.values import Array, ArrayTable
from mammoview.values.cases import Case, Diagnosis
from mammoview.values.segmentation import Anatomy

IMAGE_ID_LENGTH = 16
_ANATOMY_HEADER = struct.Struct("<IIB")
_CHEST_WALL_RIGHT_FLAG, _IMPLANT_FLAG, _CROP_FLAG = 1, 2, 4


@dataclass(frozen=True, eq=False)
class CaseRecord:
    """A case with the data to store for it."""

    case: Case
    packed_anatomy: Array | None = None
    """From `pack_anatomy`. None keeps the stored working image."""
    tables: Mapping[tuple[str, str], ArrayTable] = field(default_factory=dict)
    """Feature rows by (table name, feature version)."""
    provenance: CaseProvenance = field(default_factory=CaseProvenance)
    tiles: TiledImage | None = None
    """None keeps any stored full-resolution tiles."""


def compute_image_id(digest: str) -> str:
    """Return the image id of a pixel digest: `IMAGE_ID_LENGTH` hex digits."""
    return hashlib.sha256(digest.encode()).hexdigest()[:IMAGE_ID_LENGTH]


def compute_case_key(digest: str, diagnosis: Diagnosis) -> str:
    """Return the image id followed by a hash of the lesion circles."""
    circles = json.dumps([pack_circle(lesion.circle) for lesion in diagnosis.lesions])
    return compute_image_id(digest) + hashlib.sha256(circles.encode()).hexdigest()[:8]


def compute_row_key(case: Case, packed_anatomy: Array) -> str:
    """Return the key under which a case's rows are stored.

    It changes, invalidating the rows, when a circle moves or the working image is replaced.
    """
    return f"{compute_case_key(case.digest, case.diagnosis)}{zlib.crc32(packed_anatomy.data):08x}"


def pack_anatomy(anatomy: Anatomy) -> Array:
    """Encode `anatomy` as a 1-D uint8 array.

    The layout is row count, column count and flags, then one Zstandard frame of the pixels and the bit-packed
    masks. Raises TypeError unless the pixels are uint8.
    """
    from imagecodecs import zstd_encode

    if anatomy.pixels.dtype != np.uint8:
        raise TypeError(f"working pixels must be uint8, got {anatomy.pixels.dtype}")
    implant = [] if anatomy.implant is None else [anatomy.implant]
    flags = _CHEST_WALL_RIGHT_FLAG * (anatomy.chest_wall == "right") | _IMPLANT_FLAG * len(implant)
    flags |= _CROP_FLAG * (anatomy.extent == "crop")
    masks = map(np.packbits, (anatomy.breast, anatomy.pectoral, *implant))
    frame = zstd_encode(np.concatenate([anatomy.pixels.ravel(), *masks]).tobytes(), level=1)
    return np.frombuffer(_ANATOMY_HEADER.pack(*anatomy.pixels.shape, flags) + frame, np.uint8)


def unpack_anatomy(packed_anatomy: Array) -> Anatomy:
    """Invert `pack_anatomy`."""
    from imagecodecs import zstd_decode

    rows, columns, flags = _ANATOMY_HEADER.unpack_from(packed_anatomy.data)
    pixel_count, mask_count = rows * columns, 3 if flags & _IMPLANT_FLAG else 2
    planes = np.empty(pixel_count + mask_count * ((pixel_count + 7) // 8), np.uint8)
    zstd_decode(packed_anatomy[_ANATOMY_HEADER.size :].tobytes(), out=planes.data)
    breast, pectoral, *implant = (
        np.unpackbits(bits, count=pixel_count).view(bool).reshape(rows, columns)
        for bits in planes[pixel_count:].reshape(mask_count, -1)
    )
    pixels = planes[:pixel_count].reshape(rows, columns)
    return Anatomy(
        pixels,
        breast,
        pectoral,
        "right" if flags & _CHEST_WALL_RIGHT_FLAG else "left",
        implant[0] if implant else None,
        extent="crop" if flags & _CROP_FLAG else "image",
    )
