"""De-identification of library cases for inclusion in another patient's record."""

import re
from dataclasses import replace

from mammoview.library.privacy import LOCAL_SOURCE_NAME
from mammoview.sources import mias
from mammoview.sources.source_readers import get_attribution
from mammoview.values.cases import DENSITY_CATEGORIES, LESION_TERMS, Case, Diagnosis, Lesion
from mammoview.values.search import Match

_CLINICAL_PHRASES = (
    *mias.FINDING_CODES.values(),
    *mias.DENSITY_CODES.values(),
    *DENSITY_CATEGORIES,
    *(word for words in LESION_TERMS.values() for word in words),
    "mass calcification calcifications cluster focal global developing asymmetry lymph node with and normal",
    "invasive ductal lobular carcinoma in situ dcis lcis idc ilc adh alh atypical hyperplasia fibroadenoma",
    "cyst papilloma papillary mucinous tubular medullary phyllodes radial scar",
    "fat necrosis fibrocystic change",
    "sclerosing adenosis hamartoma lipoma grade benign malignant architectural distortion lesion biopsy",
)
_CLINICAL_WORDS = set(re.findall(r"\w+", " ".join(_CLINICAL_PHRASES).casefold()))


def deidentify_match(match: Match) -> Match:
    """Return a copy of `match` built only from allowlisted clinical terms.

    Any text that a user entered may identify a patient, so the rest is dropped.
    """
    case = match.case
    diagnosis = Diagnosis(density=_filter_clinical_text(case.diagnosis.density))
    source = case.source if get_attribution(case.source) else LOCAL_SOURCE_NAME
    return replace(
        match,
        case=Case("", "", "", source, diagnosis, synthetic=case.synthetic, scale=case.scale),
        finding=match.finding and (_filter_clinical_text(match.finding) or "other finding"),
        details={},
        lesion=match.lesion and Lesion(high_risk=match.lesion.high_risk),
    )


def is_clinical_text(text: str) -> bool:
    """Return whether `text` has at most six words, all from the clinical allowlist."""
    words = re.findall(r"\w+", text.casefold())
    return len(words) <= 6 and _CLINICAL_WORDS.issuperset(words)


def _filter_clinical_text(text: str | None) -> str | None:
    return text if is_clinical_text(text or "") else None
