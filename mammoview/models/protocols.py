"""What the rest of the program needs of an image model."""

from dataclasses import dataclass
from typing import Protocol

from mammoview.values import Array, Mask
from mammoview.values.geometry import Circle, Point
from mammoview.values.segmentation import Anatomy


class Model(Protocol):
    """The part that embedders and detectors share. A model must be picklable, for worker processes."""

    @property
    def feature_version(self) -> str:
        """A string that changes whenever any output would, so that stored outputs are recomputed."""

    @property
    def spacing_mm(self) -> float:
        """The finest pixel spacing that it passes to `resample_breast`, so that a library reads enough."""

    @property
    def training_patients(self) -> list[str]:
        """Their ids in their collections. No figure on them counts as held out."""

    def is_available(self) -> bool:
        """Return whether its weights are on this machine."""

    def load(self) -> None:
        """Load the weights ahead of their first use. Raise `WeightsError` if that fails."""


class Embedder(Model, Protocol):
    """Maps an ROI or a breast to a point of a fixed space with Euclidean distance."""

    def get_columns(self, *, whole: bool) -> list[tuple[str, str]]:
        """Return the name and family of each value of a whole breast's embedding, or of an ROI's."""

    def get_reference_distances(self, *, whole: bool) -> tuple[Array, Array]:
        """Return the closeness thresholds and percentiles of a `DistanceCalibration` among known cases."""

    def embed_roi(self, anatomy: Anatomy, center: Point) -> Array:
        """Return the float32 embedding of the ROI at `center`, an (x, y) point on the working grid."""

    def embed_breast(self, anatomy: Anatomy) -> Array:
        """Return the float32 embedding of the whole breast."""


@dataclass(frozen=True)
class Detection:
    """A mass or calcification cluster that a `Detector` proposes."""

    circle: Circle
    """On the working grid."""
    is_prominent: bool
    """Whether its score reaches the detector's own threshold, which few normal images do."""


class Detector(Model, Protocol):
    """Proposes masses and calcification clusters."""

    def detect_findings(self, anatomy: Anatomy, searchable: Mask, clusters: Array) -> list[Detection]:
        """Return detections centered on `searchable` tissue, the most suspicious first.

        `clusters` is (clusters, 3): the x, y and weighted count of each calcification cluster to consider.
        """
