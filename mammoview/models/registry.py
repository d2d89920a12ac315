"""The models by name, and the pair of them that a library uses."""

from collections.abc import Callable
from dataclasses import dataclass

from mammoview.models.dinov2.model import DinoDetector, DinoEmbedder
from mammoview.models.protocols import Detector, Embedder

EMBEDDERS: dict[str, Callable[[], Embedder]] = {"dinov2": DinoEmbedder}
DETECTORS: dict[str, Callable[[], Detector]] = {"dinov2": DinoDetector}


@dataclass(frozen=True)
class ImageModel:
    """An embedder, and the detector whose candidates it describes."""

    embedder: Embedder
    detector: Detector

    @property
    def training_patients(self) -> list[str]:
        """The ids of the patients who trained either model."""
        return sorted({*self.embedder.training_patients, *self.detector.training_patients})

    def is_available(self) -> bool:
        """Return whether the weights of both models are on this machine."""
        return self.embedder.is_available() and self.detector.is_available()

    def load(self) -> None:
        """Load both models ahead of their first use."""
        self.detector.load()
        self.embedder.load()


def create_model(embedder: str = "dinov2", detector: str = "dinov2") -> ImageModel:
    """Return the models registered under these names. No weights are read until they are used."""
    return ImageModel(EMBEDDERS[embedder](), DETECTORS[detector]())


DEFAULT_MODEL = create_model()
