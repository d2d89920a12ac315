"""Scrubbing of a patient's name or id, known in plain text or only as hashes."""

import hashlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.export.deidentification import is_clinical_text
from mammoview.library import privacy
from mammoview.store.provenance import CaseProvenance, HashedIdentity
from mammoview.values.cases import Case, Diagnosis
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity


def hash_text(text):
    return hashlib.sha256(text.strip().casefold().lstrip("0").encode()).hexdigest()[:16]


def create_scrubbers(name, patient_id):
    header = ImageHeader("", patient_name=name, patient_id=patient_id)
    case = Case("digest", "case", hash_text(patient_id), "clinic", Diagnosis())
    provenance = CaseProvenance(
        identity=HashedIdentity(PatientIdentity.from_header(header).to_hashed(hash_text))
    )
    return privacy.create_header_scrubber(header), privacy.create_case_scrubber(
        case, provenance, hash_text, may_be_name=lambda word: not is_clinical_text(word)
    )


@given(
    st.permutations(["Müller", "Joanna"]) | st.permutations(["Mueller", "Joanna"]),
    st.sampled_from(["", " ", ", ", "^", "_", " / ", "-"]),
    st.sampled_from([str, str.upper, str.lower]),
    st.sampled_from(["MULLER^JOANNA", "Müller^Joanna", "Mueller^Joanna"]),
)
def test_a_name_is_removed_in_any_case_and_order(words, separator, change_case, name):
    for scrubber in create_scrubbers(name, "7734219"):
        assert (
            scrubber.scrub_text(f"DCIS of {change_case(separator.join(words))}, 12 mm")
            == "DCIS of [removed], 12 mm"
        )


@pytest.mark.parametrize("typed", ["OBrien", "o'brien", "O\u2019Brien"])
def test_a_name_is_removed_with_or_without_its_apostrophe(typed):
    for scrubber in create_scrubbers("O'Brien^Joanna", "7734219"):
        assert "brien" not in scrubber.scrub_text(f"cyst {typed}").lower()


@pytest.mark.parametrize(
    ("patient_id", "typed"),
    [
        *(("7734219", typed) for typed in ("7734219", "773-4219", "77 34 219", "773.4219", "007734219")),
        *(("HX-48213", typed) for typed in ("hx48213", "HX 48213", "hx_48213", "Hx/482-13")),
        *(("12-345-678", typed) for typed in ("12345678", "12.345.678")),
        ("AB1234", "ab-1234"),
    ],
)
def test_an_id_is_removed_with_any_separators(patient_id, typed):
    for scrubber in create_scrubbers("Doe^Jane", patient_id):
        assert scrubber.scrub_text(f"grade 2, {typed}; 14 x 9 mm") == "grade 2, [removed]; 14 x 9 mm"


@given(st.from_regex(r"[A-Z]{5,9}\^[A-Z]{4,7}", fullmatch=True))
def test_clinical_words_survive_collisions_of_the_short_name_hashes(name):
    text = "invasive ductal carcinoma with dcis"
    assert create_scrubbers(name, "7734219")[1].scrub_text(text) == text
