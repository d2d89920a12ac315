"""Read CBIS-DDSM through the product's pipeline, and split it by patient into training and held-out sets."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from joblib import Memory, Parallel, delayed

from mammoview import pipeline
from mammoview.detection.search_mask import compute_search_mask
from mammoview.errors import ImageError
from mammoview.images.working_image import to_working_image
from mammoview.models.dinov2.blobs import Candidates, find_candidates
from mammoview.models.dinov2.crops import compute_breast_window
from mammoview.models.dinov2.frame import Frame
from mammoview.sources import source_readers
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.cases import SourceEntry

MARGINS = ("circumscribed", "obscured", "microlobulated", "ill-defined", "spiculated")
SHAPES = ("round", "oval", "lobulated", "irregular", "distortion", "asymmetric")
MASS_ATTRIBUTES = ("malignant", "category-5", "category-2-or-3", *MARGINS, *SHAPES)
_HOLDOUT_MODULUS = 5
_MASS_MARGIN_PX = 5 / WORKING_SPACING_MM


@dataclass(frozen=True, eq=False)
class MassImage:
    """An image with a single mass. Points and lengths are in frame pixels."""

    name: str
    patient: str
    frame: Frame
    breast_range: float
    center: Array
    radius: float
    attributes: Array
    """1 or 0 for each of `MASS_ATTRIBUTES`."""
    density: int
    """0 to 3 for BI-RADS a to d."""
    candidates: Candidates
    searchable: Mask

    @property
    def is_held_out(self) -> bool:
        return _is_held_out(self.patient)

    def compute_distances(self, points: Array) -> Array:
        """Return the distance from the mass's center to each row of `points`, which starts with x, y."""
        return np.hypot(*(points[:, :2] - self.center).T)

    def is_normal_tissue(self, points: Array) -> Mask:
        """Return a mask of the `points` that are more than 1.3 radii plus 5 mm from the mass's center."""
        return self.compute_distances(points) > 1.3 * self.radius + _MASS_MARGIN_PX


def read_training_patients(table: Path) -> list[str]:
    """Return the sorted ids of all patients not held out, even those whose images fail segmentation."""
    patients = {entry.patient_id for entry in source_readers.read_source_entries(table)}
    return sorted(patient for patient in patients if patient and not _is_held_out(patient))


def _is_held_out(patient: str) -> bool:
    return hashlib.sha256(patient.encode()).digest()[0] % _HOLDOUT_MODULUS == 0


def read_images(table: Path, cache_directory: Path) -> list[MassImage]:
    """Return the images of `table` that can be segmented, sorted by name and cached in `cache_directory`."""
    return list(Memory(cache_directory, verbose=0).cache(_read_images)(table))


def _read_images(table: Path) -> list[MassImage]:
    images = Parallel(-1)(delayed(_read_image)(entry) for entry in source_readers.read_source_entries(table))
    return sorted(filter(None, images), key=lambda image: image.name)


def _read_image(entry: SourceEntry) -> MassImage | None:
    try:
        image = to_working_image(entry.read_image())
        anatomy = pipeline.segment_anatomy(image)
    except ImageError:
        return None
    frame = Frame.from_anatomy(anatomy)
    (lesion,) = entry.diagnosis.lesions
    patient = entry.patient_id or image.header.patient_id
    if not (lesion.circle and patient and entry.diagnosis.density):
        raise ValueError(f"{entry.name} needs a lesion circle, a patient and a density for training.")
    mass = image.grid.circle_to_working(lesion.circle)
    details = {**entry.diagnosis.details, **lesion.details}
    category, shapes = lesion.category or details.get("birads"), lesion.mass_shape or details.get("shape", "")
    attributes = [
        lesion.pathology == "malignant",
        category == "5",
        category in ("2", "3"),
        *(margin in (lesion.finding or "") for margin in MARGINS),
        *(shape in shapes for shape in SHAPES),
    ]
    low, high = compute_breast_window(frame.pixels, frame.tissue)
    return MassImage(
        entry.name,
        patient,
        frame,
        high - low,
        frame.points_from_working(np.array([mass.x, mass.y])),
        mass.radius,
        np.array(attributes, np.float32),
        "abcd".index(entry.diagnosis.density.lower()),
        find_candidates(frame),
        frame.crop_layer(compute_search_mask(anatomy)),
    )
