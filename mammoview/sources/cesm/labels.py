"""Reading of CDD-CESM's annotations workbook, which labels whole images and not their outlines."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import cast

from mammoview.errors import SourceError
from mammoview.sources.lexicon import normalize_birads_terms
from mammoview.sources.tables import spreadsheet, workbooks
from mammoview.sources.tables.cells import Cell, cell_to_text
from mammoview.values.cases import DENSITY_CATEGORIES, Diagnosis, Lesion, Pathology
from mammoview.values.geometry import Circle

_PATHOLOGY_HEADING = "Pathology Classification/ Follow up"
_REQUIRED_HEADINGS = ("Image_name", "BIRADS", "Findings", _PATHOLOGY_HEADING)
_FINDING_SEPARATOR = "$"
_SPACING_MM_BY_MACHINE = {"1": 0.1, "2": 0.07}
"""Inferred from the image sizes: the collection states no spacing."""
# The patterns allow for the workbook's spelling errors.
_FINDING_PATTERNS = {
    "mass": r"\bmass|nodule",
    "distortion": r"distortion",
    "asymmetry": r"\bass?ym",
    "calcification": r"calcif",
    "lymph node": r"imln|lymph node",
    "postoperative change": r"operative|scar|flap",
    "edema": r"edema",
    "duct": r"\bduct",
}
_MAX_DIAMETER_MM = 100
"""A larger outline marks a quadrant or the whole breast, and is not an ROI."""
_UNATTRIBUTED_DETAILS = {"Image diagnosis": "malignant, but not stated for this outline"}


@dataclass(frozen=True)
class ImageLabels:
    """The workbook's row for one image."""

    pathology: Pathology
    findings: tuple[str, ...]
    categories: tuple[str, ...]
    """The BI-RADS category of each finding."""
    density: str | None = None
    age: str = ""
    spacing_mm: float | None = None
    mass_shape: str | None = None
    mass_margin: str | None = None


def read_image_labels(path: Path) -> dict[str, ImageLabels]:
    """Return the labels by image name. Raises SourceError if the workbook has another layout."""
    try:
        grids = workbooks.read_visible_sheets(path, max_bytes=spreadsheet.MAX_BYTES)
    except SourceError as error:
        raise SourceError(f"{path.name}: {error}") from error
    rows = _read_rows(grids.get("all", []))
    if not rows or not rows[0].keys() >= set(_REQUIRED_HEADINGS):
        raise SourceError(f"{path.name} has no sheet 'all' with the columns {', '.join(_REQUIRED_HEADINGS)}.")
    mass_rows = {row.get("Image_name"): row for row in _read_rows(grids.get("mass_description", []))}
    labels = {}
    for row in filter(lambda row: row["Image_name"], rows):
        name, pathology = row["Image_name"], row[_PATHOLOGY_HEADING].lower()
        if pathology not in ("normal", "benign", "malignant"):
            raise SourceError(
                f"{path.name}: pathology of {name} must be Normal, Benign or Malignant, got {pathology!r}."
            )
        mass_row, density = mass_rows.get(name, {}), row.get("Breast density (ACR)")
        labels[name] = ImageLabels(
            cast(Pathology, pathology),
            _split_findings(row["Findings"]),
            _split_findings(row["BIRADS"]),
            density if density in DENSITY_CATEGORIES else None,
            row.get("Age", ""),
            _SPACING_MM_BY_MACHINE.get(row.get("Machine", "")),
            _normalize_descriptor("mass_shape", mass_row.get("Mass shape", "")),
            _normalize_descriptor("mass_margin", mass_row.get("Mass margin", "")),
        )
    return labels


def build_diagnosis(labels: ImageLabels, circles: Sequence[Circle], report: Mapping[str, str]) -> Diagnosis:
    """Return an image's diagnosis, in which an outline has only the labels that must apply to it."""
    details = {"Age": labels.age, "Image BI-RADS": ", ".join(labels.categories), **report}
    return Diagnosis(
        () if labels.pathology == "normal" else _build_lesions(labels, circles),
        labels.pathology == "normal",
        labels.density,
        "; ".join(labels.findings),
        {title: text for title, text in details.items() if text},
    )


def _build_lesions(labels: ImageLabels, circles: Sequence[Circle]) -> tuple[Lesion, ...]:
    text = " ".join(labels.findings).lower()
    if text == "normal":  # Any outline was transferred from the subtracted image.
        return (Lesion(None, "occult", labels.pathology),)
    # Of several findings, or of a cancer beside a finding assessed as benign, the diagnosed one is unknown.
    is_attributable = len(labels.findings) == 1 and not (
        labels.pathology == "malignant" and labels.categories in (("1",), ("2",))
    )
    finding_types = _find_finding_types(text)
    image_lesion = Lesion(pathology=labels.pathology)
    if is_attributable:
        finding = finding_types[0] if finding_types else None
        image_lesion = replace(image_lesion, finding=finding, category=max(labels.categories, default=None))
        if finding == "mass":
            image_lesion = replace(image_lesion, mass_shape=labels.mass_shape, mass_margin=labels.mass_margin)
    rois = [circle for circle in circles if 2 * circle.radius * (labels.spacing_mm or 0) <= _MAX_DIAMETER_MM]
    if not rois:
        return (image_lesion,)
    if is_attributable and len(circles) == 1:
        return (replace(image_lesion, circle=rois[0]),)
    common_finding = finding_types[0] if len(finding_types) == 1 else None
    if labels.pathology == "benign":
        return tuple(Lesion(circle, common_finding, "benign") for circle in rois)
    return (
        image_lesion,
        *(Lesion(circle, common_finding, None, _UNATTRIBUTED_DETAILS) for circle in rois),
    )


def _find_finding_types(text: str) -> list[str]:
    """Return the finding types that the lower-case `text` mentions, in order of mention."""
    offsets = {
        finding: match.start()
        for finding, pattern in _FINDING_PATTERNS.items()
        if (match := re.search(pattern, text))
    }
    return sorted(offsets, key=offsets.__getitem__)


def _read_rows(grid: Sequence[Sequence[Cell]]) -> list[dict[str, str]]:
    texts = [[" ".join(cell_to_text(cell).split()) for cell in row] for row in grid]
    return [dict(zip(texts[0], row, strict=False)) for row in texts[1:]]


def _split_findings(text: str) -> tuple[str, ...]:
    return tuple(filter(None, map(str.strip, text.split(_FINDING_SEPARATOR))))


def _normalize_descriptor(term: str, text: str) -> str | None:
    return normalize_birads_terms(term, text.lower().replace("-", ",").replace("speculated", "spiculated"))
