"""Source entries for CBIS-DDSM images and crops, from local or remote series."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import cv2

from mammoview.errors import ImageError
from mammoview.images import readers
from mammoview.images.grayscale import apply_default_window
from mammoview.images.lesion_crops import to_lesion_crop
from mammoview.images.orientation_inference import set_side_and_view
from mammoview.images.working_image import compute_pixel_digest
from mammoview.sources import cbis
from mammoview.sources.cbis.descriptions import ImageDescription, LesionDescription
from mammoview.sources.cbis.masks import find_lesion_circle, is_binary_mask
from mammoview.sources.entries import MaskedEntry, build_change_token
from mammoview.values.cases import Diagnosis, SourceEntry
from mammoview.values.image import Mammogram

# No file states its spacing. The scanners' was 0.042 to 0.05 mm, so this is within 10% of each.
ASSUMED_SPACING_MM = 0.046
# A digital detector's spacing. At their full size and 16 bits, the crops would make a library of 1.7 GB.
CROP_SPACING_MM = 0.07
# An image whose long side is shorter is a downsampled copy, and gets the default spacing estimate.
_MIN_FULL_SIZE_PX = 3500


class ImageSeries(Protocol):
    """One series of the collection, local or remote. Implementations must be picklable."""

    @property
    def change_token(self) -> str:
        """Changes when the series' content changes."""
        ...

    def iter_images(self) -> Iterator[Mammogram]:
        """Yield the series' images, largest first."""
        ...


def build_image_entry(description: ImageDescription, series: Mapping[str, ImageSeries]) -> MaskedEntry:
    """Return the entry of a whole image. `series`, by UID, must contain one of its series."""
    image_series = next(series[uid] for uid in description.series_uids if uid in series)
    mask_series = [
        [series[uid] for uid in lesion.series_uids if uid in series] for lesion in description.lesions
    ]
    reader = _ImageReader(description, image_series, mask_series)
    return MaskedEntry(
        description.name,
        reader.read_image,
        description.diagnosis,
        cbis.SOURCE_NAME,
        public=True,
        change_token=build_change_token(
            image_series.change_token,
            *(candidate.change_token for candidates in mask_series for candidate in candidates),
        ),
        patient_id=description.patient,
        exam_id=description.patient,
        locate_lesions=reader.locate_lesions,
    )


def build_crop_entry(image: ImageDescription, lesion: LesionDescription, series: ImageSeries) -> SourceEntry:
    """Return the entry of a lesion's crop, which is the first image of `series`."""
    name = f"{image.name}_{lesion.label}"
    return SourceEntry(
        name,
        partial(_read_crop, image, name, series),
        Diagnosis((lesion.lesion,), density=image.density),
        cbis.SOURCE_NAME,
        public=True,
        change_token=series.change_token,
        patient_id=image.patient,
        exam_id=image.patient,
        extent="crop",
    )


def _read_crop(description: ImageDescription, name: str, series: ImageSeries) -> Mammogram:
    crop = to_lesion_crop(_read_first_image(series))
    if is_binary_mask(crop.pixels):
        raise ImageError("its series holds the lesion's mask, but no crop")
    return _apply_description(_reduce_crop(crop), description, name)


def _reduce_crop(crop: Mammogram) -> Mammogram:
    """Return `crop` in 8 bits under its default window, at `CROP_SPACING_MM`, with its original digest."""
    if crop.header.spacing_mm:  # A derived copy, which the collection's scanners did not produce.
        return crop
    scale = ASSUMED_SPACING_MM / CROP_SPACING_MM
    size = [max(1, round(length * scale)) for length in reversed(crop.pixels.shape)]
    pixels = cv2.resize(apply_default_window(crop), size, interpolation=cv2.INTER_AREA)
    header = replace(crop.header, assumed_spacing_mm=CROP_SPACING_MM)
    return readers.mammogram_from_pixels(pixels, header, digest=crop.digest or compute_pixel_digest(crop))


def _read_first_image(series: ImageSeries) -> Mammogram:
    if not (mammogram := next(series.iter_images(), None)):
        raise ImageError("its series holds no image")
    return mammogram


def _apply_description(mammogram: Mammogram, description: ImageDescription, name: str) -> Mammogram:
    """Return `mammogram` with the description's side, view and patient. Its PatientID named the image."""
    mammogram = set_side_and_view(mammogram, description.side, description.view)
    header = replace(mammogram.header, name=name, patient_id=description.patient, patient_name=None)
    return replace(mammogram, header=header)


@dataclass(frozen=True)
class _ImageReader:
    """Reads one image and its lesion masks. Picklable."""

    description: ImageDescription
    series: ImageSeries
    mask_series: list[list[ImageSeries]]
    """For each lesion, the series that may hold its mask."""

    def read_image(self) -> Mammogram:
        """Decode the image, with the side, view and patient of its description."""
        mammogram = _apply_description(
            _read_first_image(self.series), self.description, self.description.name
        )
        header = mammogram.header
        if not header.spacing_mm and max(mammogram.pixels.shape) >= _MIN_FULL_SIZE_PX:
            header = replace(header, assumed_spacing_mm=ASSUMED_SPACING_MM)
        return replace(mammogram, header=header)

    def locate_lesions(self, mammogram: Mammogram) -> Diagnosis:
        """Return the diagnosis with each lesion's circle, in the stored pixels of `mammogram`.

        A lesion whose mask is missing or does not fit the image keeps its labels and has no circle.
        """
        rows, columns = mammogram.pixels.shape
        lesions = []
        for description, mask_series in zip(self.description.lesions, self.mask_series, strict=True):
            pixel_arrays = (image.pixels for series in mask_series for image in series.iter_images())
            try:
                lesions.append(
                    replace(description.lesion, circle=find_lesion_circle(pixel_arrays, (rows, columns)))
                )
            except ImageError as error:
                raise ImageError(f"the mask of lesion {len(lesions) + 1} cannot be used: {error}") from error
        return replace(self.description.diagnosis, lesions=tuple(lesions))
