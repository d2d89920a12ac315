"""A registered model is used by builds and searches, at the spacing that it asks for."""

from dataclasses import dataclass

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview import Library, Options, query
from mammoview.images.readers import mammogram_from_pixels
from mammoview.images.working_image import to_working_image
from mammoview.library.build import build_from_entries
from mammoview.models import registry
from mammoview.models.resampling import resample_breast
from mammoview.models.suppression import suppress_non_maxima
from mammoview.sources.synthetic import generate_image
from mammoview.values.cases import Diagnosis, Lesion, SourceEntry
from mammoview.values.geometry import Circle
from mammoview.values.image import ImageHeader
from mammoview.values.segmentation import Anatomy

STRIPE_AMPLITUDES = (0, 12)


@dataclass(frozen=True)
class StripeEmbedder:
    """Measures the amplitude of stripes 0.1 mm wide, which cancel out at the working spacing."""

    feature_version: str = "stripes-1"
    spacing_mm: float = 0.1
    training_patients: tuple = ()

    def is_available(self):
        return True

    def get_columns(self, *, whole):
        return [("amplitude", "stripes")]

    def get_reference_distances(self, *, whole):
        return np.arange(1, 4), np.linspace(0, 20, 101)

    def embed_roi(self, anatomy, center):
        x, y = (2 * round(coordinate) for coordinate in center)
        patch = resample_breast(anatomy, self.spacing_mm)[y : y + 20, x : x + 20].astype(np.float32)
        return np.abs(patch[::2] - patch[1::2]).mean(keepdims=True)[0] / 2

    def embed_breast(self, anatomy):
        return np.zeros(1, np.float32)


@dataclass(frozen=True)
class EmptyDetector(StripeEmbedder):
    def detect_findings(self, anatomy, searchable, clusters):
        return []


def create_striped_entry(seed, amplitude):
    generated = generate_image(seed, finding="circumscribed")
    pixels = cv2.resize(generated.mammogram.pixels, None, fx=2, fy=2, interpolation=cv2.INTER_NEAREST)
    stripes = np.resize([amplitude, -amplitude], len(pixels))[:, None]
    pixels = np.where(pixels > 40, np.minimum(pixels, 230) + stripes, pixels).astype(np.uint8)
    circle = generated.diagnosis.lesions[0].circle
    lesion = Lesion(Circle(2 * circle.x, 2 * circle.y, 2 * circle.radius), f"amplitude {amplitude}", "benign")
    mammogram = mammogram_from_pixels(pixels, ImageHeader(f"image{seed}", spacing_mm=0.1))
    return SourceEntry(f"image{seed}", lambda: mammogram, Diagnosis((lesion,)), "stripes", public=True)


@pytest.mark.slow
@pytest.mark.parametrize("search_version", ["stripes-1", "stripes-2"], ids=["built", "recomputed"])
def test_registered_embedder_receives_pixels_at_its_spacing(tmp_path, monkeypatch, search_version):
    monkeypatch.setitem(registry.EMBEDDERS, "stripes", StripeEmbedder)
    monkeypatch.setitem(registry.DETECTORS, "empty", EmptyDetector)
    entries = [create_striped_entry(seed, amplitude) for seed, amplitude in enumerate(STRIPE_AMPLITUDES, 1)]
    build_from_entries(tmp_path / "library", entries, model=registry.create_model("stripes", "empty"), jobs=1)

    model = registry.ImageModel(StripeEmbedder(search_version), EmptyDetector())
    entry = create_striped_entry(7, 11)
    circle = entry.diagnosis.lesions[0].circle
    answer = query(
        Library.open(tmp_path / "library", model=model),
        to_working_image(entry.read_image()),
        at=(circle.x, circle.y, circle.radius),
        options=Options(),
    )
    assert [match.finding for match in answer.matches] == ["amplitude 12", "amplitude 0"]
    assert [match.distance for match in answer.matches] == pytest.approx([1, 11], abs=0.5)


@given(st.sampled_from([0.05, 0.1, 0.2, 0.4]), st.integers(1, 19), st.booleans())
def test_resampled_breast_is_zero_outside_its_mask(spacing_mm, half_width, has_high_resolution):
    breast = np.zeros((20, 40), bool)
    breast[:, : 2 * half_width] = True
    high_resolution_pixels = np.full((60, 120), 90, np.uint8) if has_high_resolution else None
    anatomy = Anatomy(breast * np.uint8(90), breast, breast & False, "left", None, high_resolution_pixels)
    pixels = resample_breast(anatomy, spacing_mm)
    assert pixels.shape == (round(4 / spacing_mm), round(8 / spacing_mm))
    assert np.flatnonzero(pixels.any(axis=0)).tolist() == list(range(round(0.4 * half_width / spacing_mm)))


def test_suppression_drops_neighbors_of_higher_scores():
    points = np.array([[0, 0], [3, 0], [10, 0], [20, 0]])
    assert suppress_non_maxima(points, np.array([1, 2, 0, -np.inf]), 4, 5) == [1, 2]
