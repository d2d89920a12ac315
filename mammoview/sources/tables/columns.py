"""Recognized headings: the columns that are parsed, and the clinical ones that are stored as details."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache

_DIAMETER_HEADINGS = ("diameter", "size", "max diameter", "maximum diameter", "max size", "longest diameter")
_SIZE_HEADINGS = {
    "radius": ("radius", "lesion radius"),
    "diameter": tuple(
        f"{prefix} {size}"
        for prefix in ("", "lesion", "mass", "tumour", "tumor")
        for size in _DIAMETER_HEADINGS
    ),
    "width": ("width", "w", "box width", "bbox width", "bbox w", "roi width", "lesion width"),
    "height": ("height", "h", "box height", "bbox height", "bbox h", "roi height", "lesion height"),
}
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0}


def _add_pixel_suffixes(*headings: str) -> tuple[str, ...]:
    return tuple(f"{heading} {unit}" for heading in headings for unit in ("px", "pixels"))


def _build_edge_headings(axis: str, end: str, *headings: str) -> tuple[str, ...]:
    headings += (f"{axis} {end}", f"{end} {axis}", f"box {axis} {end}", f"bbox {axis} {end}")
    return *headings, *_add_pixel_suffixes(*headings)


def _build_center_headings(axis: str) -> tuple[str, ...]:
    headings = [
        heading for word in ("centre", "center", "c") for heading in (f"{word} {axis}", f"{axis} {word}")
    ]
    return *headings, *_add_pixel_suffixes(*headings)


POINT_COLUMNS: Mapping[str, tuple[str, ...]] = {
    "file": ("file name", "file path", "path", "image", "image file", "image path"),
    "patient": ("patient id", "patient number", "patient no", "mrn"),
    "slice": ("slice index", "slice no", "slice number", "frame index"),
    "frame": ("frame no", "frame number"),
    "spacing_mm": ("spacing", "pixel spacing", "pixel spacing mm", "pixel size mm"),
    "extent": (),
    "side": ("laterality", "image laterality", "left right", "left or right breast", "breast side"),
    "lesion_id": ("lesion no", "lesion number", "finding id", "finding no", "abnormality id"),
    "x": _add_pixel_suffixes("x"),
    "y": _add_pixel_suffixes("y"),
    "centre_x": _build_center_headings("x"),
    "centre_y": _build_center_headings("y"),
    "xmin": _build_edge_headings("x", "min", "x1", "box left", "bbox left"),
    "ymin": _build_edge_headings("y", "min", "y1", "box top", "bbox top"),
    "xmax": _build_edge_headings("x", "max", "x2", "box right", "bbox right"),
    "ymax": _build_edge_headings("y", "max", "y2", "box bottom", "bbox bottom"),
    **{
        size: (*_SIZE_HEADINGS[size], *_add_pixel_suffixes(*_SIZE_HEADINGS[size]))
        for size in ("radius", "width", "height")
    },
    # "size" or "diameter" without a unit is ambiguous: millimeters to a clinic, pixels to a programmer.
    "diameter_px": _add_pixel_suffixes(*_SIZE_HEADINGS["diameter"]),
    **{
        f"{size}_{unit}": tuple(f"{heading} {word}{unit}" for heading in headings for word in ("", "in "))
        for size, headings in _SIZE_HEADINGS.items()
        for unit in MM_PER_UNIT
    },
}
"""The columns of a point table, each with its alternative headings."""

CASE_COLUMNS: Mapping[str, tuple[str, ...]] = {
    **POINT_COLUMNS,
    "issuer": ("patient id issuer", "issuer of patient id"),
    "exam": (
        *("exam id", "study id", "study uid", "study instance uid"),
        *("accession", "accession number", "accession no", "acc no"),
    ),
    "exam_date": ("study date", "examination date", "date of exam"),
    "view": ("view position", "image view", "projection"),
    "density": ("breast density", "acr density", "breast composition"),
    "finding": ("findings", "finding categories", "abnormality", "abnormality type", "lesion type"),
    "pathology": ("diagnosis", "final diagnosis", "pathology result", "biopsy result"),
    "histology": ("histopathology", "histological type", "histologic type", "histology result"),
    "birads": ("birads category", "birads assessment", "birads score", "finding birads", "assessment"),
    "breast_birads": (),
    "mass_shape": ("shape",),
    "mass_margin": ("margin", "margins", "mass margins"),
    "calcification_morphology": ("morphology", "calc morphology", "calc type", "calcification type"),
    "calcification_distribution": ("distribution", "calc distribution"),
    "note": ("notes",),
}
"""The columns of a case table, each with its alternative headings."""

# A heading is clinical if it has one of these words, and no word beyond these and the qualifiers.
_CLINICAL_WORDS = frozenset(
    """
    abnormality acr age architectural assessment asymmetry axilla axillary benign bi biopsied biopsy birads
    calc calcification calcifications callback cancer clock composition dcis density depth diagnosis diameter
    distortion distribution er estrogen extent finding findings grade grading her2 histologic histological
    histology histopathology implant implants invasion invasive ki ki67 laterality lesion lvi lymph malignancy
    malignant margin margins mass menopausal menopause molecular morphology multifocal nipple nodal node nodes
    oestrogen palpable pathology pgr pr progesterone quadrant radius rads recall recalled receptor shape size
    stage staging subtlety subtype tnm tumor tumour
    """.split()  # noqa: SIM905
)
_QUALIFIER_WORDS = frozenset(
    """
    2 67 at breast category class clinical cm core distance exam face final from height in left location
    longest lymphovascular max maximum method mm nuclear of patient percent position px result right score
    screening side site status to type width years yrs
    """.split()  # noqa: SIM905
)


@lru_cache(maxsize=1024)
def is_clinical_heading(heading: str) -> bool:
    """Return whether `heading` describes the disease, so that its column is stored by default.

    Every word must be recognized: "Biopsy" is clinical, but "Biopsy no" and "Biopsy by" are not.
    """
    words = set(tokenize_heading(heading))
    return bool(words & _CLINICAL_WORDS) and words <= _CLINICAL_WORDS | _QUALIFIER_WORDS


def tokenize_heading(heading: str) -> list[str]:
    """Return the lower-case, unaccented words of `heading`. "PatientID" is two words; "#" is "no"."""
    unaccented = "".join(
        character
        for character in unicodedata.normalize("NFKD", heading)
        if not unicodedata.combining(character)
    )
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z]|ID)", " ", unaccented).replace("#", " no ")
    return re.findall(r"[^\W_]+", re.sub(r"(?i)\bher\W?2", "her2", spaced).casefold())
