"""Normalization of text, and of BI-RADS descriptors to the terms that a library stores."""

import re
import unicodedata
from collections.abc import Iterable, Mapping

from mammoview.values.cases import LESION_TERMS

_SEPARATOR_PATTERN = re.compile(r"[\W_]")
_LIST_DELIMITER_PATTERN = re.compile(r"[,;/+&]|\band\b")

# Terms of older ACR BI-RADS editions and common variants, by 5th edition term.
_SYNONYMS: Mapping[str, Mapping[str, tuple[str, ...]]] = {
    "mass_shape": {"oval": ("ovoid",)},
    "mass_margin": {
        "circumscribed": ("well circumscribed", "well defined"),
        "indistinct": ("ill defined",),
        "spiculated": ("spiculate",),
    },
    "calcification_morphology": {
        "round": ("punctate", "round and regular"),
        "rim": ("eggshell", "lucent center", "lucent centered", "lucent centred"),
        "coarse": ("popcorn", "popcorn like"),
        "fine pleomorphic": ("pleomorphic",),
        "fine linear branching": ("fine linear", "fine linear or branching", "casting"),
    },
    "calcification_distribution": {
        "grouped": ("clustered", "cluster"),
        "diffuse": ("diffusely scattered", "scattered"),
    },
}


def fold_text(text: str) -> str:
    """Return `text` case-folded and NFKC-normalized, which converts full-width characters to ASCII."""
    return unicodedata.normalize("NFKC", text).casefold()


def to_match_key(text: str) -> str:
    """Return only the folded letters and digits, so that "Spacing (mm)" matches "spacing_mm"."""
    return _SEPARATOR_PATTERN.sub("", fold_text(text))


def build_spelling_index(synonyms: Mapping[str, Iterable[str]]) -> dict[str, str]:
    """Return each term of `synonyms`, indexed by the match key of itself and of each synonym."""
    return {
        to_match_key(spelling): term
        for term, spellings in synonyms.items()
        for spelling in (term, *spellings)
    }


_BIRADS_SPELLINGS = {
    term: build_spelling_index(
        {descriptor: synonyms.get(descriptor, ()) for descriptor in LESION_TERMS[term]}
    )
    for term, synonyms in _SYNONYMS.items()
}


def normalize_birads_terms(term: str, text: str) -> str | None:
    """Return the descriptors in `text` as comma-separated BI-RADS terms, or None if there are none.

    `term` is the lesion field, such as "mass_margin". Unrecognized descriptors are preserved in lower case.
    """
    spelling_index = _BIRADS_SPELLINGS[term]
    parts = [text] if to_match_key(text) in spelling_index else _LIST_DELIMITER_PATTERN.split(text.lower())
    descriptors = (
        spelling_index.get(to_match_key(part)) or " ".join(part.replace("_", " ").split()) for part in parts
    )
    return (
        ", ".join(
            dict.fromkeys(descriptor for descriptor in descriptors if descriptor not in ("", "na", "none"))
        )
        or None
    )
