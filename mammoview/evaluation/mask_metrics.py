"""Dice scores of a segmentation step against a directory of reference masks."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from PIL import Image

from mammoview import pipeline
from mammoview.errors import ImageError, RegionError, SourceError
from mammoview.evaluation.bootstrap import bootstrap_score
from mammoview.images.working_image import to_working_image
from mammoview.segmentation.masks import as_uint8, compute_equivalent_circle
from mammoview.values import Mask, ProgressCallback, ignore_progress
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.presets import DEFAULT_PRESET, Preset
from mammoview.values.search import Score
from mammoview.values.segmentation import SegmentationSettings

MaskKind = Literal["breast", "pectoral", "roi"]
MASK_KINDS: tuple[MaskKind, ...] = ("breast", "pectoral", "roi")
_MASK_SUFFIXES = (".png", ".pgm", ".tif", ".tiff", ".bmp")


@dataclass(frozen=True)
class ImageMaskScore:
    """The Dice coefficient of one image."""

    name: str
    dice: float
    patient: str
    error_message: str | None = None
    """Why segmentation failed, in which case `dice` is 0."""


@dataclass(frozen=True)
class MaskScores:
    """The Dice coefficients of one kind of mask over a set of images."""

    kind: MaskKind
    preset: Preset
    mean_dice: Score
    """With a 95% bootstrap interval over patients."""
    image_scores: tuple[ImageMaskScore, ...]
    """In ascending order of Dice."""
    unmatched_references: tuple[str, ...]
    """Names of the reference masks that match no image."""

    @property
    def worst_score(self) -> ImageMaskScore:
        return self.image_scores[0]


def compute_dice(first: Mask, second: Mask) -> float:
    """Return the Dice coefficient 2 |A and B| / (|A| + |B|), or 1 for two empty masks."""
    total = np.count_nonzero(first) + np.count_nonzero(second)
    return float(2 * np.count_nonzero(first & second) / total) if total else 1.0


def score_masks(
    images: Iterable[tuple[str, Callable[[], Mammogram]]],
    reference_directory: Path,
    kind: MaskKind,
    *,
    preset: Preset = DEFAULT_PRESET,
    progress: ProgressCallback = ignore_progress,
) -> MaskScores:
    """Score each image, given as (name, read function), that has a reference mask.

    A reference is `NAME.png`, or `NAME/KIND.png` as `segment` writes it, on the stored grid. For `roi`, the
    seed point is the reference's centroid. Raises `SourceError` if no image has a reference.
    """
    paths = _find_reference_paths(reference_directory, kind)
    matched_images = [(name, read_image) for name, read_image in images if name in paths]
    if not matched_images:
        raise SourceError(f"{reference_directory} holds no mask named after one of the images")
    scores = []
    for index, (name, read_image) in enumerate(matched_images):
        progress(f"Scoring {kind} masks", index, len(matched_images))
        reference, patient = _read_reference_mask(paths[name]), name
        try:
            image = to_working_image(read_image())
            patient = image.header.patient_id or name
            scores.append(
                ImageMaskScore(
                    name, compute_dice(_predict_mask(image, reference, kind, preset), reference), patient
                )
            )
        except (ImageError, RegionError) as error:
            scores.append(ImageMaskScore(name, 0.0, patient, str(error)))
    unmatched_references = tuple(sorted(paths.keys() - {name for name, _ in matched_images}))
    mean = bootstrap_score(
        np.array([image.dice for image in scores]), np.array([image.patient for image in scores])
    )
    return MaskScores(
        kind, preset, mean, tuple(sorted(scores, key=lambda image: image.dice)), unmatched_references
    )


def _find_reference_paths(directory: Path, kind: MaskKind) -> dict[str, Path]:
    if not directory.is_dir():
        raise SourceError(f"{directory} is not a directory of reference masks")
    top_level_paths = {
        path.stem: path for path in sorted(directory.iterdir()) if path.suffix.lower() in _MASK_SUFFIXES
    }
    return top_level_paths | {path.parent.name: path for path in directory.glob(f"*/{kind}.png")}


def _read_reference_mask(path: Path) -> Mask:
    try:
        with Image.open(path) as image:
            values = np.asarray(image.convert("F"))
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise SourceError(f"{path} cannot be read as a mask: {error}") from error
    return values > values.max() / 2


def _predict_mask(image: WorkingImage, reference: Mask, kind: MaskKind, preset: Preset) -> Mask:
    """Return the predicted mask on the reference's grid, whose scale may differ from the image's."""
    zoom_y, zoom_x = np.divide(image.grid.stored_shape, reference.shape).tolist()
    if abs(zoom_x / zoom_y - 1) > 0.01:
        raise ImageError(
            f"its reference mask has another shape: {reference.shape}, against {image.grid.stored_shape}"
        )
    seed = None
    if kind == "roi":
        if not reference.any():
            raise RegionError("its reference mask is empty")
        center = compute_equivalent_circle(reference)
        seed = image.grid.point_to_working(((center.x + 0.5) * zoom_x - 0.5, (center.y + 0.5) * zoom_y - 0.5))
    if preset is DEFAULT_PRESET and kind != "roi":
        mask = getattr(pipeline.segment_anatomy(image), kind)
    else:
        mask = pipeline.get_step_masks(
            pipeline.segment_image(image, SegmentationSettings(preset=preset, seed=seed))
        )[kind]
    stored_mask = as_uint8(image.grid.mask_to_stored(mask))
    return cv2.resize(stored_mask, reference.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT).view(bool)
