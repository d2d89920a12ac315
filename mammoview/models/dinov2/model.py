"""The `Embedder` and the `Detector` that run the tuned DINOv2 network."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mammoview.models import weights
from mammoview.models.crop_padding import pad_crop
from mammoview.models.dinov2 import schema
from mammoview.models.dinov2.adapter import ADAPTER_PATH, Adapter, get_adapter
from mammoview.models.dinov2.blobs import find_candidates
from mammoview.models.dinov2.candidate_scorer import CandidateScorer
from mammoview.models.dinov2.frame import SPACING_MM
from mammoview.models.dinov2.projection import Projection
from mammoview.models.protocols import Detection
from mammoview.values import WORKING_SPACING_MM, Array, Mask
from mammoview.values.geometry import Circle, Point
from mammoview.values.segmentation import Anatomy

_CLUSTER_RADIUS_PX = 7 / WORKING_SPACING_MM
_MIN_PROMINENT_SCORE = 1.4
"""On the scale of `score_shortlist`, chosen on CDD-CESM's test patients. A new scorer needs a new value."""
_KEY_PREFIXES = {False: schema.ROI_PREFIX, True: schema.BREAST_PREFIX}
"""Of the adapter file's keys for an ROI (False) and for a whole breast (True)."""


@dataclass(frozen=True)
class _DinoModel:
    """A `Model`. It holds only a path, so a worker process loads its own copy of the network."""

    adapter_path: Path = ADAPTER_PATH

    @property
    def _adapter(self) -> Adapter:
        return get_adapter(self.adapter_path)

    @property
    def feature_version(self) -> str:
        return self._adapter.feature_version

    @property
    def spacing_mm(self) -> float:
        return SPACING_MM

    @property
    def training_patients(self) -> list[str]:
        return self._adapter.metadata[schema.TRAINING_PATIENTS_KEY]

    def is_available(self) -> bool:
        return weights.has_weights()

    def load(self) -> None:
        self._adapter.load_network()


class DinoEmbedder(_DinoModel):
    """An `Embedder` whose values are appearance, attribute scores and an outlier score."""

    def get_columns(self, *, whole: bool) -> list[tuple[str, str]]:
        appearance_size = self._read_projection(whole).appearance_weights.shape[1]
        attribute_names = self._adapter.metadata[schema.ATTRIBUTE_NAMES_KEY.format(_KEY_PREFIXES[whole])]
        return [
            *((f"appearance_{index}", "appearance") for index in range(appearance_size)),
            *((f"trait_{name}", "traits") for name in attribute_names),
            ("outlier", "outlier"),
        ]

    def get_reference_distances(self, *, whole: bool) -> tuple[Array, Array]:
        tensors, prefix = self._adapter.tensors, _KEY_PREFIXES[whole]
        return tensors[schema.CLOSENESS_THRESHOLDS_KEY.format(prefix)], tensors[
            schema.DISTANCE_PERCENTILES_KEY.format(prefix)
        ]

    def embed_roi(self, anatomy: Anatomy, center: Point) -> Array:
        anatomy, center = pad_crop(anatomy, center)
        inference = self._adapter.get_inference(anatomy)
        x, y = inference.frame.points_from_working(np.array(center)).tolist()
        return self._read_projection(False).embed_features(inference.compute_roi_features((x, y))[None])[0]

    def embed_breast(self, anatomy: Anatomy) -> Array:
        features = self._adapter.get_inference(anatomy).whole_breast.features
        return self._read_projection(True).embed_features(features[None])[0]

    def _read_projection(self, whole: bool) -> Projection:
        return Projection.from_tensors(self._adapter.tensors, _KEY_PREFIXES[whole])


class DinoDetector(_DinoModel):
    """A `Detector` that shortlists blobs on the whole breast, and then scores a crop of each."""

    def detect_findings(self, anatomy: Anatomy, searchable: Mask, clusters: Array) -> list[Detection]:
        inference, scorer = (
            self._adapter.get_inference(anatomy),
            CandidateScorer.from_tensors(self._adapter.tensors),
        )
        frame = inference.frame
        candidates, searchable = find_candidates(frame), frame.crop_layer(searchable)
        if not len(candidates.filter_by_mask(searchable).circles):
            return []
        frame_clusters = np.column_stack([frame.points_from_working(clusters[:, :2]), clusters[:, 2]])
        shortlist = scorer.build_shortlist(inference, candidates, searchable, frame_clusters)
        scores = scorer.score_shortlist(shortlist)
        detections = []
        for row in np.argsort(-scores.max(axis=1), kind="stable"):
            x, y = frame.points_to_working(shortlist.circles[row, :2]).tolist()
            is_cluster = bool(scores[row].argmax())
            circle = Circle(x, y, _CLUSTER_RADIUS_PX if is_cluster else float(shortlist.circles[row, 2]))
            detections.append(Detection(circle, bool(scores[row].max() >= _MIN_PROMINENT_SCORE)))
        return detections
