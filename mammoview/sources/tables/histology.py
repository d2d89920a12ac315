"""Classification of pathology and histology text.

The groups follow the B categories of core biopsy: B2 is benign, B3 of uncertain malignant potential
(high-risk), and B5 malignant.
"""

import re
from difflib import get_close_matches
from typing import NamedTuple

from mammoview.sources.lexicon import build_spelling_index, fold_text, to_match_key
from mammoview.sources.tables.cells import Cell, UnknownValueError, cell_to_text
from mammoview.values.cases import Pathology

HIGH_RISK = "high-risk"
PATHOLOGY_CHOICES = ("normal", "benign", "malignant", HIGH_RISK, "unknown")

_SEVERITY_ORDER = ("normal", "benign", HIGH_RISK, "malignant")
_PATHOLOGIES: dict[str, Pathology] = {"normal": "normal", "benign": "benign", "malignant": "malignant"}
_GROUP_BY_SPELLING = build_spelling_index(
    {
        # Not "negative", which is also said of a benign biopsy.
        "normal": ("no finding", "no findings", "no abnormality", "no abnormality detected", "NAD"),
        "benign": ("B", "B2", "benign without callback"),
        HIGH_RISK: ("B3", "high risk lesion", "uncertain malignant potential"),
        "malignant": ("M", "B5", "B5a", "B5b", "B5c", "cancer", "breast cancer", "malignancy"),
    }
)
_CARCINOMA_TYPES = """
    ductal, lobular, mammary, breast, mucinous, colloid, tubular, medullary, papillary, micropapillary,
    cribriform, metaplastic, apocrine, adenoid cystic, inflammatory, neuroendocrine, intraductal,
    encapsulated papillary, solid papillary, tubulolobular
    """
_TERMS_BY_GROUP = {
    "benign": """
        fibroadenoma, FA, complex fibroadenoma, fibroadenomatoid change, cyst, simple cyst, complicated
        cyst, oil cyst, apocrine cyst, epidermal inclusion cyst, sebaceous cyst, fibrocystic change, FCC,
        fibrocystic disease, fibrosis, stromal fibrosis, adenosis, sclerosing adenosis, fat necrosis,
        apocrine metaplasia, usual ductal hyperplasia, UDH, columnar cell change, columnar cell hyperplasia,
        PASH, pseudoangiomatous stromal hyperplasia, hamartoma, lipoma, lymph node, intramammary lymph node,
        reactive lymph node, duct ectasia, mastitis, granulomatous mastitis, abscess, galactocele, seroma,
        haematoma, hematoma, tubular adenoma, lactating adenoma, diabetic mastopathy, gynaecomastia,
        gynecomastia, benign breast tissue, benign calcification
        """,
    HIGH_RISK: """
        ADH, atypical ductal hyperplasia, ALH, atypical lobular hyperplasia, atypical hyperplasia, AIDEP,
        LCIS, lobular carcinoma in situ, lobular neoplasia, FEA, flat epithelial atypia, atypia, radial
        scar, complex sclerosing lesion, papilloma, intraductal papilloma, atypical papilloma, papillary
        lesion, mucocele-like lesion, phyllodes, phyllodes tumour, phyllodes tumor, borderline phyllodes,
        benign phyllodes, benign phyllodes tumour, benign phyllodes tumor
        """,
    "malignant": """
        IDC, ILC, IMC, IBC, NST, IDC NST, IDC NOS, DCIS, ductal carcinoma in situ, adenocarcinoma, invasive
        cancer, invasive ductal, invasive lobular, invasive carcinoma NST, invasive carcinoma of no special
        type, microinvasion, Paget disease, Paget's disease, malignant phyllodes, malignant phyllodes
        tumour, malignant phyllodes tumor, lymphoma, sarcoma, angiosarcoma, metastasis
        """,
}
_GROUP_BY_HISTOLOGY = {
    to_match_key(term) + plural: group
    for group, terms in _TERMS_BY_GROUP.items()
    for term in terms.split(",")
    for plural in ("", "s")
} | {
    to_match_key(f"{spread} {kind} carcinoma"): "malignant"
    for spread in ("", "invasive", "infiltrating")
    for kind in ("", *_CARCINOMA_TYPES.split(","))
}
_NO_BIOPSY_TERMS = ("none", "notdone", "nobiopsy", "notbiopsied")
_GRADE_PATTERN = re.compile(
    r"\b(?:(?:grade|g) ?(?:[123]|i{1,3})|(?:low|intermediate|high)[ -](?:nuclear )?grade)\b"
)
_SEPARATOR_PATTERN = re.compile(r"[,;:+&/()]|\s-\s|\b(?:and|with)\b")


class ParsedDiagnosis(NamedTuple):
    """The classification of a pathology or histology cell."""

    group: str | None
    """One of `PATHOLOGY_CHOICES`, or None if the text is not recognized."""
    histology: str | None = None
    """The original text, if it is more specific than the group."""

    @property
    def pathology(self) -> Pathology | None:
        """The group as a `Pathology`. None for a high-risk or unknown group."""
        return _PATHOLOGIES.get(self.group or "")


def parse_pathology(cell: Cell) -> ParsedDiagnosis:
    """Classify a pathology cell. Raises UnknownValueError if its text is not recognized."""
    diagnosis = _classify_diagnosis(cell_to_text(cell))
    if diagnosis.group is None:
        raise build_unknown_value_error(cell_to_text(cell))
    return diagnosis


def parse_histology(cell: Cell) -> ParsedDiagnosis | None:
    """Classify a histology cell, or return None if it says that there was no biopsy.

    Unrecognized text is accepted, because another column may give the pathology.
    """
    return (
        None
        if _normalize_term(cell_to_text(cell)) in _NO_BIOPSY_TERMS
        else _classify_diagnosis(cell_to_text(cell))
    )


def build_unknown_value_error(text: str) -> UnknownValueError:
    """Return the error for unrecognized `text`, with a hint only if it is a typing error.

    "abnormal", "non-malignant" and "pending" get no hint, because they mean something else.
    """
    key = _normalize_term(text)
    similar_words = [
        word
        for word in _PATHOLOGIES
        if word not in key and key[:1] == word[0] and abs(len(key) - len(word)) <= 1
        if not key.startswith(("non", "not"))
    ]
    return UnknownValueError(text, PATHOLOGY_CHOICES, *get_close_matches(key, similar_words, n=1, cutoff=0.8))


def _normalize_term(text: str) -> str:
    """Fold case and remove separators only, so that "normal?" differs from "normal"."""
    return re.sub(r"[\s_'\u2019-]", "", fold_text(text))


def _classify_diagnosis(text: str) -> ParsedDiagnosis:
    """Return the most severe group in `text`, such as "IDC grade 2 with DCIS".

    The group is None if any term is unrecognized, as in "no DCIS", or if the terms conflict.
    """
    if group := _GROUP_BY_SPELLING.get(_normalize_term(text)):
        return ParsedDiagnosis(group)
    terms = list(
        filter(None, map(_normalize_term, _SEPARATOR_PATTERN.split(_GRADE_PATTERN.sub("", fold_text(text)))))
    )
    stated_groups = {_GROUP_BY_SPELLING[term] for term in terms if term in _GROUP_BY_SPELLING}
    histology_groups = {_GROUP_BY_HISTOLOGY[term] for term in terms if term in _GROUP_BY_HISTOLOGY}
    histology = " ".join(text.split())
    if not histology_groups or any(
        term not in _GROUP_BY_SPELLING and term not in _GROUP_BY_HISTOLOGY for term in terms
    ):
        return ParsedDiagnosis(None, histology)
    most_severe = max(histology_groups, key=_SEVERITY_ORDER.index)
    has_alternatives = "/" in text and len(histology_groups) > 1
    return ParsedDiagnosis(
        None if has_alternatives or stated_groups - {most_severe} else most_severe, histology
    )
