"""Parsing of the CBIS-DDSM description tables, which have one row per lesion and view."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from mammoview.errors import SourceError
from mammoview.sources.biopsy import NOT_BIOPSIED_DETAILS
from mammoview.sources.lexicon import normalize_birads_terms, to_match_key
from mammoview.sources.tables import histology, vocabulary
from mammoview.sources.tables.cells import Cell, InvalidCellError, cell_to_text
from mammoview.sources.tables.mapping import NO_MAPPING
from mammoview.sources.tables.table_reader import TableReader
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.image import Laterality

_REQUIRED_COLUMNS = {
    "file": ("image file path",),
    "mask": ("ROI mask file path",),
    "crop": ("cropped image file path",),
    "patient": ("patient id",),
    "side": ("left or right breast",),
    "view": ("image view",),
    "kind": ("abnormality type",),
    "number": ("abnormality id",),
    "pathology": (),
}
_DESCRIPTOR_COLUMNS = {
    "mass_shape": (),
    "mass_margin": ("mass margins",),
    "calcification_morphology": ("calc type",),
    "calcification_distribution": ("calc distribution",),
}
_COLUMNS = {
    **_REQUIRED_COLUMNS,
    **_DESCRIPTOR_COLUMNS,
    "density": ("breast density",),
    "assessment": (),
    "subtlety": (),
}
_DENSITIES = {"1": "A", "2": "B", "3": "C", "4": "D"}
# mini-MIAS finding by margin term, so that one filter serves both collections. The first match wins.
_MASS_FINDINGS = {
    "spiculated": "spiculated",
    "indistinct": "ill-defined",
    "circumscribed": "circumscribed",
}


@dataclass(frozen=True)
class LesionDescription:
    """One lesion in one view, as a table row describes it."""

    lesion: Lesion
    """Has no circle; that comes from the mask."""
    series_uids: tuple[str, ...]
    """The UIDs of the series that hold its mask and its crop. The tables often swap the two."""
    label: str
    """Distinguishes the lesions of one image, such as "mass_1"."""


@dataclass
class ImageDescription:
    """One view of one breast. It has two series if it shows both a mass and calcifications."""

    patient: str
    side: Laterality
    view: str
    density: str | None
    series_uids: list[str] = field(default_factory=list)
    lesions: list[LesionDescription] = field(default_factory=list)

    @property
    def name(self) -> str:
        return f"{self.patient}_{'LEFT' if self.side == 'L' else 'RIGHT'}_{self.view}"

    @property
    def diagnosis(self) -> Diagnosis:
        return Diagnosis(tuple(description.lesion for description in self.lesions), density=self.density)


def read_image_descriptions(tables: Iterable[Path]) -> list[ImageDescription]:
    """Return the images that `tables` describe, sorted by patient, side and view.

    A row repeated in several tables counts once. Raises SourceError for a malformed table.
    """
    return merge_image_descriptions(image for path in tables for image in read_table(path))


def merge_image_descriptions(rows: Iterable[ImageDescription]) -> list[ImageDescription]:
    """Return one description for each image in `rows`, sorted by patient, side and view."""
    images: dict[tuple[str, str, str], ImageDescription] = {}
    for row in rows:
        key = row.patient, row.side, row.view
        image = images.setdefault(key, ImageDescription(row.patient, row.side, row.view, row.density))
        image.series_uids += [uid for uid in row.series_uids if uid not in image.series_uids]
        image.lesions += [lesion for lesion in row.lesions if lesion not in image.lesions]
    return [images[key] for key in sorted(images)]


def read_table(path: Path) -> list[ImageDescription]:
    """Return a description with one lesion for each row. Raises SourceError for a malformed table."""
    images = []
    table = TableReader(path, _COLUMNS, NO_MAPPING)
    if missing_columns := [
        (*aliases, column)[0] for column, aliases in _REQUIRED_COLUMNS.items() if column not in table
    ]:
        raise SourceError(f"{path.name} is not CBIS-DDSM's table: it has no column {missing_columns[0]!r}.")
    parsers = dict.fromkeys(("file", "mask", "crop"), _parse_series_path) | {
        "side": vocabulary.parse_side,
        "view": vocabulary.parse_view,
        "pathology": _validate_pathology,
    }
    columns = {column: table.parse_column(column, parsers.get(column, cell_to_text)) for column in _COLUMNS}
    for index, cells in enumerate(zip(*columns.values(), strict=True)):
        row = {column: cell or "" for column, cell in zip(columns, cells, strict=True)}
        if empty_columns := [column for column in _REQUIRED_COLUMNS if not row[column]]:
            table.reject_row(index, empty_columns[0], "it is empty.")
            continue
        side = vocabulary.parse_side(row["side"])
        mask_series_uids = tuple(dict.fromkeys(row[column].split("/")[2] for column in ("mask", "crop")))
        lesion = LesionDescription(_parse_lesion(row), mask_series_uids, f"{row['kind'][:4]}_{row['number']}")
        density, series_uid = _DENSITIES.get(row["density"]), row["file"].split("/")[2]
        images.append(ImageDescription(row["patient"], side, row["view"], density, [series_uid], [lesion]))
    table.raise_for_errors()
    return images


def _parse_series_path(cell: Cell) -> str:
    if not re.match(r"[^/]+/[0-9.]+/[0-9.]+/", cell_to_text(cell)):
        raise InvalidCellError(
            "it does not name an image, a study and a series, as the collection's own tables do."
        )
    return cell_to_text(cell)


def _validate_pathology(cell: Cell) -> str:
    histology.parse_pathology(cell)
    return cell_to_text(cell)


def _parse_lesion(row: dict[str, str]) -> Lesion:
    # The tables separate terms by hyphens, and the words of one term by underscores.
    shape, margin, morphology, distribution = (
        normalize_birads_terms(term, row[term].replace("-", ",")) for term in _DESCRIPTOR_COLUMNS
    )
    pathology = histology.parse_pathology(row["pathology"]).pathology
    details = {"subtlety": row["subtlety"]} if row["subtlety"] else {}
    return Lesion(
        finding=_classify_mass_finding(shape or "", margin or "")
        if to_match_key(row["kind"]) == "mass"
        else "calcification",
        pathology=pathology,
        details=details | (NOT_BIOPSIED_DETAILS if "callback" in to_match_key(row["pathology"]) else {}),
        category=row["assessment"] or None,
        mass_shape=shape,
        mass_margin=margin,
        calcification_morphology=morphology,
        calcification_distribution=distribution,
        # A few abnormality ids have a different pathology in the other view, so they cannot be one finding.
        finding_id=f"{row['side']} {row['kind']} {row['number']} {pathology}",
    )


def _classify_mass_finding(shape: str, margin: str) -> str:
    if shape == "architectural distortion":
        return "distortion"
    if "asymmetric" in shape:
        return "asymmetry"
    return next((finding for term, finding in _MASS_FINDINGS.items() if term in margin), "mass")
