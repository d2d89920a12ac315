"""Seeded synthetic mammograms with exact masks, for the demo and for tests.

Nothing is fitted to or copied from a real image. The diagnoses are invented to match the rendering.
"""

from dataclasses import astuple, dataclass, replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator

from mammoview.images.readers import mammogram_from_pixels
from mammoview.sources.entries import build_change_token
from mammoview.sources.synthetic.breast import (
    COLUMN_COUNT,
    GLAND_PARAMETERS,
    ROW_COUNT,
    BreastShape,
    apply_gaussian_blur,
    generate_outline,
    render_breast,
)
from mammoview.sources.synthetic.lesions import LESION_RENDERERS, PATCH_RADIUS
from mammoview.values import Array, Mask
from mammoview.values.cases import Diagnosis, Lesion, SourceEntry
from mammoview.values.geometry import Circle
from mammoview.values.image import ImageHeader, Laterality, Mammogram

SOURCE_NAME = "Synthetic"
DEMO_VERSION = 2
"""A stored demo library of another version is rebuilt. A test ties it to the images and labels."""
IMAGE_SIZE = ROW_COUNT
SPACING_MM = 0.2

_LESION_TEMPLATES = (
    Lesion(None, "circumscribed", "benign", category="3", mass_shape="oval", mass_margin="circumscribed"),
    Lesion(None, "asymmetry", "benign", category="3"),
    Lesion(
        None,
        "calcification",
        "malignant",
        category="4c",
        calcification_morphology="fine pleomorphic",
        calcification_distribution="grouped",
    ),
    Lesion(None, "spiculated", "malignant", category="5", mass_shape="irregular", mass_margin="spiculated"),
    Lesion(None, "ill-defined", "malignant", category="4c", mass_shape="irregular", mass_margin="indistinct"),
    Lesion(None, "distortion", "malignant", category="4b"),
)

# A patient's density, view, and the findings on the left and on the right.
_DEMO_PATIENTS = (
    ("fatty", "MLO", "circumscribed", "normal"),
    ("glandular", "MLO", "normal", "spiculated"),
    ("dense", "MLO", "calcification", "normal"),
    ("glandular", "CC", "circumscribed", "circumscribed"),
    ("fatty", "MLO", "spiculated", "ill-defined"),
    ("glandular", "MLO", "calcification", "circumscribed"),
    ("dense", "MLO", "normal", "circumscribed"),
    ("fatty", "CC", "normal", "spiculated"),
    ("glandular", "MLO", "ill-defined", "normal"),
    ("fatty", "MLO", "distortion", "calcification"),
    ("glandular", "MLO", "spiculated", "asymmetry"),
    ("dense", "MLO", "normal", "normal"),
)


@dataclass(frozen=True, eq=False)
class SyntheticImage:
    """A generated image with its ground truth.

    The masks have the image's shape. `breast` includes the pectoral muscle; `labels` covers the burned-in
    marker and text.
    """

    mammogram: Mammogram
    diagnosis: Diagnosis
    breast: Mask
    labels: Mask
    pectoral: Mask
    lesion: Mask


@dataclass(frozen=True)
class _ImageSpec:
    """The parameters that determine an image. Its diagnosis is available without rendering it."""

    seed: int
    side: Laterality
    view: str
    density: str
    finding: str

    def create_rng(self, stream_index: int) -> Generator:
        """Return an independent, reproducible generator for one rendering stage."""
        return np.random.default_rng([self.seed, ord(self.side), ord(self.view[0]), stream_index])

    @property
    def header(self) -> ImageHeader:
        patient = f"synthetic-{self.seed:03}"
        return ImageHeader(
            name=f"{patient}-{self.side}{self.view}",
            side=self.side,
            view=self.view,
            spacing_mm=SPACING_MM,
            patient_id=patient,
            synthetic=True,
        )

    @property
    def outline(self) -> BreastShape:
        return generate_outline(np.random.default_rng(self.seed), self.create_rng(0), self.view)

    @property
    def lesion_site(self) -> tuple[int, int, int]:
        """The lesion's x, y and radius, with the chest wall on the left."""
        rng = self.create_rng(1)
        x, y = self.outline.get_point_at(rng.uniform(0.40, 0.66), rng.uniform(-0.40, 0.40))
        return max(round(x), PATCH_RADIUS), round(y), int(rng.integers(32, 50))

    @property
    def diagnosis(self) -> Diagnosis:
        if self.finding == "normal":
            return Diagnosis(normal=True, density=self.density)
        x, y, radius = self.lesion_site
        circle = Circle(x if self.side == "L" else IMAGE_SIZE - 1 - x, y, radius)
        (lesion,) = (
            replace(template, circle=circle)
            for template in _LESION_TEMPLATES
            if template.finding == self.finding
        )
        return Diagnosis((lesion,), density=self.density)


def generate_image(
    seed: int,
    *,
    side: Laterality = "L",
    view: str = "MLO",
    density: str = "glandular",
    finding: str = "circumscribed",
    labels: bool = True,
) -> SyntheticImage:
    """Return a 1024 x 1024 image at 0.2 mm; a left breast has its chest wall on the left.

    `seed` identifies the patient. `view` is MLO or CC; `density` is fatty, glandular or dense; `finding` is
    normal, circumscribed, spiculated, calcification, ill-defined, distortion or asymmetry. Any other value
    raises ValueError. `labels` adds the burned-in marker and text.
    """
    for value, choices in (
        (view, ("MLO", "CC")),
        (density, GLAND_PARAMETERS),
        (finding, ("normal", *LESION_RENDERERS)),
    ):
        if value not in choices:
            raise ValueError(f"{value!r} is not one of {', '.join(choices)}")
    return _render_image(_ImageSpec(seed, side, view, density, finding), labels)


def build_demo_entries() -> list[SourceEntry]:
    """Return the demo library's entries: both breasts of each patient, rendered when read."""
    sides: tuple[Laterality, ...] = ("L", "R")
    specs = [
        _ImageSpec(seed, side, view, density, finding)
        for seed, (density, view, *findings) in enumerate(_DEMO_PATIENTS, start=1)
        for side, finding in zip(sides, findings, strict=True)
    ]
    return [
        SourceEntry(
            spec.header.name,
            partial(_render_mammogram, spec),
            spec.diagnosis,
            SOURCE_NAME,
            public=True,
            change_token=build_change_token(DEMO_VERSION, *astuple(spec)),
            exam_id="screening",
        )
        for spec in specs
    ]


def generate_demo_query() -> Mammogram:
    """Return an image with a conspicuous mass, of a patient who is not in the demo library."""
    return generate_image(100, finding="spiculated").mammogram


def _render_mammogram(spec: _ImageSpec) -> Mammogram:
    return _render_image(spec, labels=True).mammogram


def _render_image(spec: _ImageSpec, labels: bool) -> SyntheticImage:
    attenuation, breast, pectoral = render_breast(spec.outline, spec.density, spec.create_rng(2))
    lesion = np.zeros_like(breast)
    if spec.finding != "normal":
        x, y, radius = spec.lesion_site
        patch = np.s_[y - PATCH_RADIUS : y + PATCH_RADIUS, x - PATCH_RADIUS : x + PATCH_RADIUS]
        lesion_attenuation, lesion[patch] = LESION_RENDERERS[spec.finding](radius, spec.create_rng(3))
        attenuation[patch] += lesion_attenuation * breast[patch]

    def pad_and_orient(array: Array) -> Array:
        padded = np.pad(array, ((0, 0), (0, IMAGE_SIZE - COLUMN_COUNT)))
        return padded if spec.side == "L" else np.ascontiguousarray(padded[:, ::-1])

    pixels = pad_and_orient(_attenuation_to_pixels(attenuation, spec.create_rng(4)))
    label_pixels = _render_labels(spec) if labels else np.zeros_like(pixels)
    mammogram = mammogram_from_pixels(np.maximum(pixels, label_pixels), spec.header)
    return SyntheticImage(
        mammogram,
        spec.diagnosis,
        pad_and_orient(breast),
        label_pixels > 0,
        pad_and_orient(pectoral),
        pad_and_orient(lesion),
    )


def _attenuation_to_pixels(attenuation: Array, rng: Generator) -> Array:
    """Return uint8 pixels from a sigmoid film response (a Hill curve), with grain over tissue."""
    response = np.square(attenuation * rng.uniform(0.93, 1.0))
    response *= np.sqrt(response)
    gray = 250 * response / (response + 1.05) + 36 * np.minimum(attenuation, 0.3)
    grain = apply_gaussian_blur(rng.standard_normal(attenuation.shape, dtype=np.float32), 0.7)
    return np.clip(gray + grain * np.minimum(gray / 6, 3.6), 0, 255).astype(np.uint8)


def _render_labels(spec: _ImageSpec) -> Array:
    """Return a uint8 image of a lead side and view marker, and of the text "SYNTHETIC"."""
    rng = spec.create_rng(5)
    marker: Array = np.zeros((150, 150), np.uint8)
    cv2.rectangle(marker, (22, 18), (128, 132), (int(rng.integers(205, 240)),), -1)
    _draw_centered_text(marker, spec.side, 66, 1.5, 40, 3)
    _draw_centered_text(marker, spec.view, 116, 1.25, 40, 3)
    marker = cv2.warpAffine(marker, cv2.getRotationMatrix2D((75, 75), rng.uniform(-7, 7), 1), (150, 150))
    caption = np.zeros((40, 200), np.uint8)
    _draw_centered_text(caption, "SYNTHETIC", 30, 0.9, 170, 2)

    label_pixels = np.zeros((IMAGE_SIZE, IMAGE_SIZE), np.uint8)
    top, center_x = int(rng.integers(10, 50)), int(rng.integers(730, 800))
    center_x = center_x if spec.side == "L" else IMAGE_SIZE - center_x
    label_pixels[top : top + 150, center_x - 75 : center_x + 75] = apply_gaussian_blur(marker, 1.0)
    label_pixels[top + 155 : top + 195, center_x - 100 : center_x + 100] = apply_gaussian_blur(caption, 0.8)
    label_pixels[label_pixels < 30] = 0
    return label_pixels


def _draw_centered_text(
    canvas: Array, text: str, baseline: int, scale: float, level: int, weight: int
) -> None:
    (width, _), _ = cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, scale, weight)
    origin = ((canvas.shape[1] - width) // 2, baseline)
    cv2.putText(canvas, text, origin, cv2.FONT_HERSHEY_SIMPLEX, scale, (level,), weight, cv2.LINE_AA)
