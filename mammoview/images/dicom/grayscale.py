"""Parse a dataset's grayscale pipeline (DICOM PS3.3 C.11): modality LUT, VOI, polarity and padding."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from pydicom.dataset import Dataset

from mammoview.images.dicom.attributes import (
    get_code_string,
    get_frame_numbers,
    get_number,
    get_numbers,
    get_string,
    get_strings,
    get_values,
    iter_frame_scopes,
)
from mammoview.images.grayscale import apply_modality_transform
from mammoview.values import Array
from mammoview.values.image import GrayscaleTransform, VoiWindow

_PIXEL_PROPERTIES_MACRO = "FramePixelDataPropertiesSequence"


def read_grayscale_transform(dataset: Dataset, frame: int) -> GrayscaleTransform:
    """Return the transform that `dataset` states for `frame`. It may have no windows."""
    signed = get_number(dataset, "PixelRepresentation") == 1
    # The two attributes state the same fact, so together they invert once.
    is_inverted = get_code_string(dataset, "PhotometricInterpretation") == "MONOCHROME1"
    is_inverted |= get_code_string(dataset, "PresentationLUTShape") == "INVERSE"
    grayscale = replace(
        _read_modality_transform(dataset, frame, signed),
        is_inverted=is_inverted,
        padding_range=_read_padding_range(dataset, signed),
    )
    bits = int(get_number(dataset, "BitsStored", 16))
    extremes = np.array([0, 2**bits - 1]) - (2 ** (bits - 1) if signed else 0)
    has_negative_values = bool(apply_modality_transform(extremes, grayscale).min() < 0)
    windows: list[VoiWindow] = []
    for scope in iter_frame_scopes(dataset, "FrameVOILUTSequence", frame):
        windows = windows or [
            *_read_windows(scope),
            *_read_voi_luts(scope, has_negative_values, _get_byte_order(dataset)),
        ]
    return replace(grayscale, windows=tuple(_deduplicate_window_names(windows)))


def apply_beam_polarity(grayscale: GrayscaleTransform, dataset: Dataset, frame: int) -> GrayscaleTransform:
    """Return a raw image's transform with high exposure dark, overriding Photometric Interpretation."""
    sign = _get_intensity_sign(dataset, frame)
    return replace(grayscale, is_inverted=(sign > 0) != (grayscale.slope < 0)) if sign else grayscale


def get_zero_exposure_value(dataset: Dataset, frame: int) -> float | None:
    """Return a raw image's value at zero X-ray exposure, or None if its values are already logarithmic."""
    if any(
        get_code_string(scope, "PixelIntensityRelationship") == "LOG"
        for scope in iter_frame_scopes(dataset, _PIXEL_PROPERTIES_MACRO, frame)
    ):
        return None
    return (
        2 ** min(16, get_number(dataset, "BitsStored", 16)) - 1
        if _get_intensity_sign(dataset, frame) < 0
        else 0
    )


def _get_intensity_sign(dataset: Dataset, frame: int) -> float:
    """Return 1 if values rise with beam intensity, -1 if they fall, 0 if unstated (PS3.3 C.8.11.3.1.2)."""
    return next(
        iter(get_frame_numbers(dataset, _PIXEL_PROPERTIES_MACRO, "PixelIntensityRelationshipSign", frame)), 0
    )


def _read_modality_transform(dataset: Dataset, frame: int, signed: bool) -> GrayscaleTransform:
    for scope in iter_frame_scopes(dataset, "PixelValueTransformationSequence", frame):
        for item in get_values(scope, "ModalityLUTSequence"):
            if lut := _read_lut(item, signed, _get_byte_order(dataset)):
                return GrayscaleTransform(intercept=-lut[0], modality_lut=lut[1])
        if get_numbers(scope, "RescaleSlope") or get_numbers(scope, "RescaleIntercept"):
            return GrayscaleTransform(
                slope=get_number(scope, "RescaleSlope") or 1, intercept=get_number(scope, "RescaleIntercept")
            )
    return GrayscaleTransform()


def _read_windows(scope: Dataset) -> Iterator[VoiWindow]:
    names = dict(enumerate(get_strings(scope, "WindowCenterWidthExplanation")))
    function = get_code_string(scope, "VOILUTFunction")
    pairs = zip(get_numbers(scope, "WindowCenter"), get_numbers(scope, "WindowWidth"), strict=False)
    for index, (center, width) in enumerate(pairs):
        window = VoiWindow(names.get(index) or f"Window {index + 1}", center, width, "LINEAR_EXACT")
        if width > 0 and function == "SIGMOID":
            yield replace(window, function="SIGMOID")
        elif width > 0:
            yield window if function == "LINEAR_EXACT" or width < 1 else replace(window, function="LINEAR")


def _read_voi_luts(scope: Dataset, signed: bool, byte_order: str) -> Iterator[VoiWindow]:
    for index, item in enumerate(get_values(scope, "VOILUTSequence")):
        if lut := _read_lut(item, signed, byte_order):
            first_value, table, bits = lut
            # Some vendors state the size of an entry instead of the range of the table.
            used_bits = max(1, int(table.max()).bit_length())
            bits = bits if 0 <= bits - used_bits <= 2 else used_bits
            name = get_string(item, "LUTExplanation") or f"LUT {index + 1}"
            yield VoiWindow(
                name, first_value + (len(table) - 1) / 2, len(table) - 1, "LUT", table / (2**bits - 1)
            )


def _read_lut(item: Dataset, signed: bool, byte_order: str) -> tuple[int, Array, int] | None:
    """Return the first mapped value, the entries and their bit depth, or None if the LUT is malformed."""
    descriptor, data = get_numbers(item, "LUTDescriptor"), get_values(item, "LUTData")
    if len(descriptor) != 3 or not data:
        return None
    entry_count = int(descriptor[0]) % 65536 or 65536
    if isinstance(data[0], bytes):
        table = np.frombuffer(data[0], f"{byte_order}u2", len(data[0]) // 2)
    else:
        table = np.array(data).astype("u2")
    if descriptor[2] <= 8 and len(table) == (entry_count + 1) // 2:
        table = table.astype("<u2").view("u1")
    if len(table) < 2:
        return None
    return _reinterpret_sign(descriptor[1], signed), table[:entry_count].astype(float), int(descriptor[2])


def _read_padding_range(dataset: Dataset, signed: bool) -> tuple[int, int] | None:
    value = get_numbers(dataset, "PixelPaddingValue")
    limits = [
        _reinterpret_sign(limit, signed) for limit in value + get_numbers(dataset, "PixelPaddingRangeLimit")
    ]
    return (min(limits), max(limits)) if value else None


def _reinterpret_sign(value: float, signed: bool) -> int:
    """Reinterpret a 16-bit value as signed or unsigned. Writers often confuse the VRs US and SS."""
    return (int(value) + 32768) % 65536 - 32768 if signed else int(value) % 65536


def _get_byte_order(dataset: Dataset) -> str:
    return "<" if dataset.original_encoding[1] else ">"


def _deduplicate_window_names(windows: list[VoiWindow]) -> Iterator[VoiWindow]:
    """Yield `windows` with unique names. Vendors give a window and its LUT the same name."""
    name_counts: Counter[str] = Counter()
    for window in windows:
        name = (
            f"{window.name} (LUT)" if window.name in name_counts and window.lut is not None else window.name
        )
        name_counts[name] += 1
        yield replace(window, name=name if name_counts[name] == 1 else f"{name} {name_counts[name]}")
