"""Parsing of extent, side, view, density, finding and BI-RADS category cells."""

import re

from mammoview.sources import mias
from mammoview.sources.lexicon import build_spelling_index, fold_text, to_match_key
from mammoview.sources.tables.cells import Cell, UnknownValueError, cell_to_text
from mammoview.values.cases import BIRADS_CATEGORIES
from mammoview.values.image import Extent, Laterality

NO_FINDING = "no finding"

_SIDE_BY_SPELLING: dict[str, Laterality] = {
    **dict.fromkeys(("l", "lt", "left", "leftbreast"), "L"),
    **dict.fromkeys(("r", "rt", "right", "rightbreast"), "R"),
}
_EXTENT_BY_SPELLING: dict[str, Extent] = {"image": "image", "crop": "crop"}
_VIEW_BY_SPELLING = build_spelling_index(
    {
        "CC": ("craniocaudal",),
        "MLO": ("mediolateral oblique",),
        "ML": ("mediolateral",),
        "LM": ("lateromedial",),
        **dict.fromkeys(("LMO", "XCC", "XCCL", "XCCM", "FB", "SIO", "ISO", "AT", "CV"), ()),
    }
)
_DENSITY_WORDS = {
    "A": ("almost entirely fatty", "almost entirely fat", "entirely fatty"),
    "B": ("scattered", "scattered fibroglandular", "scattered areas of fibroglandular density"),
    "C": ("heterogeneously dense",),
    "D": ("extremely dense",),
}
# A number without a scale name is not converted, because it may be on another scale.
_DENSITY_BY_SPELLING = build_spelling_index(
    {
        letter: (
            *words,
            *(f"{scale} {letter}" for scale in ("ACR", "BI-RADS", "density", "category", "type")),
            *(f"{scale} {number}" for scale in ("ACR", "BI-RADS")),
        )
        for number, (letter, words) in enumerate(_DENSITY_WORDS.items(), start=1)
    }
)
_FINDING_BY_SPELLING = build_spelling_index(
    {name: (code, f"{name}s") for code, name in mias.FINDING_CODES.items()}
) | build_spelling_index(
    {
        "calcification": ("calcs", "microcalcification", "microcalcifications", "suspicious calcification"),
        "distortion": ("architectural distortion",),
    }
)
_NO_FINDING_PATTERN = re.compile(
    r"norm(?:al)?|none|nil|nad|neg(?:ative)?|unremarkable|wnl|withinnormallimits|normal(?:study|mammogram)"
    r"|(?:no|without)(?:significant|suspicious|focal|abnormal)?"
    r"(?:findings?|abnormality|abnormalities|lesions?|mass|masses)(?:seen|found|detected)?"
)
_ROMAN_NUMERALS = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}


def parse_side(cell: Cell) -> Laterality:
    """Return "L" or "R". Raises UnknownValueError for unrecognized text."""
    if side := _SIDE_BY_SPELLING.get(_normalize_cell(cell)):
        return side
    raise UnknownValueError(cell_to_text(cell), ("L", "R", "unknown"))


def parse_extent(cell: Cell) -> Extent:
    """Return "image" or "crop". Raises UnknownValueError for any other text."""
    if extent := _EXTENT_BY_SPELLING.get(_normalize_cell(cell)):
        return extent
    raise UnknownValueError(cell_to_text(cell), tuple(_EXTENT_BY_SPELLING))


def is_extent(cell: Cell) -> bool:
    """Return whether `parse_extent` accepts `cell`."""
    return _normalize_cell(cell) in _EXTENT_BY_SPELLING


def parse_view(cell: Cell) -> str:
    """Return a view abbreviation such as "MLO". Raises UnknownValueError for unrecognized text."""
    if view := _VIEW_BY_SPELLING.get(_normalize_cell(cell)):
        return view
    raise UnknownValueError(cell_to_text(cell), (*dict.fromkeys(_VIEW_BY_SPELLING.values()), "unknown"))


def parse_density(cell: Cell) -> str:
    """Return the BI-RADS density A to D, or the normalized text if it is on another scale."""
    text = cell_to_text(cell)
    return _DENSITY_BY_SPELLING.get(_normalize_cell(text)) or (
        text.upper() if len(text) == 1 else _normalize_text(text)
    )


def parse_finding(cell: Cell) -> str | None:
    """Return `NO_FINDING` or the finding's name. A list such as ['Mass', 'Asymmetry'] is joined by "and"."""
    text = cell_to_text(cell)
    list_match = re.fullmatch(r"\[(.*)\]", text)
    parts = [part.strip(" '\"") for part in list_match[1].split(",")] if list_match else [text]
    findings = [
        NO_FINDING
        if _NO_FINDING_PATTERN.fullmatch(to_match_key(part))
        else _FINDING_BY_SPELLING.get(to_match_key(part), _normalize_text(part))
        for part in parts
    ]
    return " and ".join(dict.fromkeys(findings)) or None


def parse_category(cell: Cell) -> str:
    """Return one of `BIRADS_CATEGORIES` for text such as "BI-RADS 4A", and any other text unchanged."""
    key = re.sub(r"^(?:acr)?(?:birads|br)?(?:category|cat)?|(?<=[0-6])[.,]0$", "", _normalize_cell(cell))
    numeral = key.rstrip("abc")
    key = _ROMAN_NUMERALS.get(numeral, numeral) + key[len(numeral) :]
    return key if key in BIRADS_CATEGORIES else cell_to_text(cell)


def _normalize_cell(cell: Cell) -> str:
    """Fold case and remove separators only, so that "left?" differs from "left"."""
    return re.sub(r"[\s_:-]|\.$", "", fold_text(cell_to_text(cell)))


def _normalize_text(text: str) -> str:
    return " ".join(text.lower().split())
