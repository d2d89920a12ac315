"""The feature tables that a library stores per case, and their computation from a stored image."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from itertools import compress
from typing import ClassVar, Protocol

import numpy as np

from mammoview import pipeline
from mammoview.descriptors.extractors import (
    FeatureExtractor,
    get_default_feature_set,
    get_extractor,
)
from mammoview.detection.artifacts import ARTIFACT_REVISION, detect_artifacts
from mammoview.detection.calcification_clusters import detect_breast_calcifications
from mammoview.errors import NoBreastError, RegionError
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.pipeline.candidates import detect_candidates
from mammoview.values import WORKING_SPACING_MM, Array, ArrayTable
from mammoview.values.cases import Diagnosis
from mammoview.values.geometry import Circle, Grid
from mammoview.values.image import ImageHeader, WorkingImage
from mammoview.values.presets import PAPER_PRESET
from mammoview.values.search import RoiCandidate, SeedRoi
from mammoview.values.segmentation import Anatomy, SegmentationSettings

TABLE_REVISION = 2
"""The revision of candidate detection and region growing. A test of recorded outputs says when to raise
it.
"""
PAPER_REVISION = 1
"""The revision of the first paper's pipeline, raised likewise."""
HARD_NEGATIVES_PER_IMAGE = 2
"""The number of top candidates that are indexed for an image without lesions, unless they are artifacts."""


class FeatureTable(Protocol):
    """A kind of table. Rows are stored by name and version, so feature versions are never mixed."""

    progress_label: ClassVar[str]
    """The progress text that is displayed during computation."""

    @property
    def name(self) -> str: ...

    @property
    def version(self) -> str: ...

    @property
    def spacing_mm(self) -> float:
        """The finest pixel spacing that it reads. Below the working spacing, stored tiles are loaded."""

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        """Return one case's rows as arrays by column name. Only tables with a row per ROI use `rois`."""


@dataclass(frozen=True)
class CandidateTable:
    """One row per ROI candidate: its `key` and its displayed `circle`."""

    model: ImageModel | None
    progress_label: ClassVar[str] = "Finding candidates in the library"

    @property
    def name(self) -> str:
        return "candidates-learned" if self.model else "bright-region"

    @property
    def version(self) -> str:
        return f"{TABLE_REVISION}-{self.model.detector.feature_version if self.model else 'bright'}"

    @property
    def spacing_mm(self) -> float:
        return self.model.detector.spacing_mm if self.model else WORKING_SPACING_MM

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        candidates = detect_candidates(anatomy, detect_breast_calcifications(anatomy), self.model)
        return {
            "key": rois_to_keys(candidates),
            "circle": np.array([astuple(candidate.circle) for candidate in candidates], np.float32),
        }

    @staticmethod
    def parse_candidates(table: ArrayTable) -> list[RoiCandidate]:
        """Return the candidates that `compute_rows` encoded in `table`."""
        pairs = zip(table["key"].tolist(), table["circle"].tolist(), strict=True)
        return [RoiCandidate((x, y), radius or None, Circle(*circle)) for (x, y, radius), circle in pairs]


@dataclass(frozen=True)
class ArtifactTable:
    """One row per requested ROI: its `key`, and `artifact`, which is 1 if it does not show breast tissue.

    It is a separate table so that a change of the rule recomputes no embedding.
    """

    progress_label: ClassVar[str] = "Checking normal images for artifacts"
    name: ClassVar[str] = "artifacts"
    version: ClassVar[str] = str(ARTIFACT_REVISION)
    spacing_mm: ClassVar[float] = WORKING_SPACING_MM

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        is_artifact = detect_artifacts(anatomy, [roi.seed for roi in rois])
        return {"key": rois_to_keys(rois), "artifact": is_artifact.astype(np.uint8)}


@dataclass(frozen=True)
class RegionTable:
    """One row per requested ROI: its `key`, its region's `circle` and its feature `values`."""

    extractor: FeatureExtractor
    progress_label: ClassVar[str] = "Describing regions"

    @property
    def name(self) -> str:
        return f"region-{self.extractor.set_name}"

    @property
    def version(self) -> str:
        return f"{TABLE_REVISION}-{self.extractor.feature_version}"

    @property
    def spacing_mm(self) -> float:
        return self.extractor.spacing_mm

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        circles, values = zip(*(self._extract_region(anatomy, roi) for roi in rois), strict=True)
        return {
            "key": rois_to_keys(rois),
            "circle": np.array(circles, np.float32),
            "values": np.array(values),
        }

    def _extract_region(self, anatomy: Anatomy, roi: SeedRoi) -> tuple[tuple[float, ...], Array]:
        circle, grown_mask = Circle(*roi.seed, roi.radius or 1), None
        if roi.radius is None:
            try:
                region = pipeline.segment_region_at(anatomy, roi.seed)
                circle, grown_mask = region.circle, region.mask
            except RegionError:
                pass  # An imported seed point may be outside the breast: use the 1 px circle.
        return astuple(circle), self.extractor.extract_region(anatomy, circle, grown_mask)


@dataclass(frozen=True)
class ImageTable:
    """One row of feature `values`, computed over all breast tissue."""

    extractor: FeatureExtractor
    progress_label: ClassVar[str] = "Describing images"

    @property
    def name(self) -> str:
        return f"film-{self.extractor.set_name}"

    @property
    def version(self) -> str:
        return self.extractor.feature_version

    @property
    def spacing_mm(self) -> float:
        return self.extractor.spacing_mm

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        return {"values": self.extractor.extract_image(anatomy)[None]}


@dataclass(frozen=True)
class PaperTable:
    """One row of `values` from the first paper's pipeline, or no row if it finds no breast."""

    extractor: FeatureExtractor
    progress_label: ClassVar[str] = "Running the paper's steps"

    @property
    def name(self) -> str:
        return f"paper-{self.extractor.set_name}"

    @property
    def version(self) -> str:
        return f"{PAPER_REVISION}-{self.extractor.feature_version}"

    @property
    def spacing_mm(self) -> float:
        return self.extractor.spacing_mm

    def compute_rows(self, anatomy: Anatomy, rois: Sequence[SeedRoi] = ()) -> ArrayTable:
        return self.compute_image_rows(anatomy_to_working_image(anatomy))

    def compute_image_rows(self, image: WorkingImage) -> ArrayTable:
        """Return the rows for `image`, which need not be blanked outside the breast."""
        try:
            segmentation = pipeline.segment_image(image, SegmentationSettings(preset=PAPER_PRESET))
        except NoBreastError:
            whole_set = get_extractor(self.extractor.set_name, self.extractor.model or DEFAULT_MODEL)
            return {"values": np.zeros((0, len(whole_set.get_columns(whole=True).names)), np.float32)}
        return {"values": self.extractor.extract_image_by_region(segmentation)[None]}


def rois_to_keys(rois: Sequence[SeedRoi]) -> Array:
    """Return float32 keys of shape (len(rois), 3): x, y and radius, with radius 0 for a grown region."""
    return np.array([(*roi.seed, roi.radius or 0) for roi in rois], np.float32).reshape(-1, 3)


def select_hard_negatives(candidates: Sequence[SeedRoi], artifact_rows: ArrayTable | None) -> list[SeedRoi]:
    """Return the top `HARD_NEGATIVES_PER_IMAGE` of `candidates` that `artifact_rows` does not flag."""
    if artifact_rows is not None:
        candidates = list(compress(candidates, artifact_rows["artifact"] == 0))
    return list(candidates[:HARD_NEGATIVES_PER_IMAGE])


def get_lesion_rois(diagnosis: Diagnosis) -> dict[int, SeedRoi]:
    """Return the ROI of each lesion that has a circle, by lesion index."""
    return {
        index: SeedRoi((circle.x, circle.y), max(circle.radius, 1))
        for index, lesion in enumerate(diagnosis.lesions)
        if (circle := lesion.circle)
    }


def anatomy_to_working_image(anatomy: Anatomy) -> WorkingImage:
    """Wrap stored pixels in a `WorkingImage`, so that they can be segmented again."""
    header = ImageHeader("", extent=anatomy.extent)
    return WorkingImage(header, anatomy.pixels, Grid(anatomy.pixels.shape, anatomy.pixels.shape), "")


def compute_initial_tables(
    image: WorkingImage, anatomy: Anatomy, diagnosis: Diagnosis, model: ImageModel = DEFAULT_MODEL
) -> dict[tuple[str, str], ArrayTable]:
    """Return the tables that default searches need for a new case, by (name, version).

    Other tables are computed on demand.
    """
    anatomy = replace(anatomy, high_resolution_pixels=image.high_resolution_pixels)
    extractor = get_extractor(get_default_feature_set(model), model)
    tables: dict[FeatureTable, ArrayTable] = {}
    rois: Sequence[SeedRoi] = list(get_lesion_rois(diagnosis).values())
    if not diagnosis.lesions:
        candidate_table = CandidateTable(extractor.model)
        tables[candidate_table] = candidate_table.compute_rows(anatomy)
        rois = candidate_table.parse_candidates(tables[candidate_table])
        tables[ArtifactTable()] = ArtifactTable().compute_rows(anatomy, rois)
        rois = select_hard_negatives(rois, tables[ArtifactTable()])
    if rois:
        tables[RegionTable(extractor)] = RegionTable(extractor).compute_rows(anatomy, rois)
    if anatomy.extent == "image":
        tables[ImageTable(extractor)] = ImageTable(extractor).compute_rows(anatomy)
        # The paper's pipeline expects the image with its background labels, which are not stored.
        paper_table = PaperTable(get_extractor(PAPER_PRESET.features or extractor.set_name, model))
        tables[paper_table] = paper_table.compute_image_rows(image)
    return {(feature_table.name, feature_table.version): table for feature_table, table in tables.items()}
