"""Patient identity matching, on plaintext and hashed identities."""

import datetime
import hashlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.values.image import ImageHeader
from mammoview.values.patients import (
    IdentityMatch,
    PatientIdentity,
    compare_identities,
    group_patients,
    is_placeholder,
)

SAME, AMBIGUOUS, DIFFERENT = IdentityMatch


def create_identity(patient_id=None, name=None, year=None, issuer=None, study=None, other_ids=()):
    birth_date = datetime.date(year, 1, 1) if year else None
    return PatientIdentity.from_header(
        ImageHeader(
            "image",
            patient_id=patient_id,
            patient_name=name,
            birth_date=birth_date,
            issuer=issuer,
            study_uid=study,
            other_patient_ids=other_ids,
        )
    )


def compute_keyed_hash(text):
    return hashlib.sha256(f"key {text}".encode()).hexdigest()


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (create_identity("7"), create_identity("7", "Roe Ann", 1960), SAME),
        (create_identity("7", "Müller Eva"), create_identity("7", "EVA MARIA MUELLER Dr"), SAME),
        (create_identity("7", "Anonymous", 1900), create_identity("7", "Roe Ann", 1960), SAME),
        (create_identity("7", other_ids=("8",)), create_identity("8"), SAME),
        (create_identity("7", "Roe Ann", issuer="North"), create_identity("7", "Roe Ann"), SAME),
        (create_identity("ANON", study="1.2"), create_identity(study="1.2"), SAME),
        (create_identity("7", issuer="North"), create_identity("7"), AMBIGUOUS),
        (create_identity("7", "Roe Ann", 1960), create_identity("7", "Poe Ann", 1960), AMBIGUOUS),
        (create_identity("7", "Roe Ann", 1960), create_identity("7", "Roe Ann", 1961), AMBIGUOUS),
        (create_identity("7", "Roe Ann", 1960), create_identity("8", "Roe Ann", 1960), AMBIGUOUS),
        (create_identity("7", study="1.2"), create_identity("8", study="1.2"), AMBIGUOUS),
        (create_identity("7", "Roe Ann", 1960), create_identity("7", "Poe Eva", 1971), DIFFERENT),
        (create_identity("7", issuer="North"), create_identity("7", issuer="South"), DIFFERENT),
        (
            create_identity("ANON", "Roe Ann", study="1.2"),
            create_identity("ANON", "Roe Ann", study="1.3"),
            DIFFERENT,
        ),
        (create_identity("001"), create_identity("1"), DIFFERENT),
        (create_identity(), create_identity(), DIFFERENT),
    ],
)
def test_compares_plaintext_and_hashed_identities(first, second, expected):
    assert compare_identities(first, second) is compare_identities(second, first) is expected
    assert (
        compare_identities(first.to_hashed(compute_keyed_hash), second.to_hashed(compute_keyed_hash))
        is expected
    )


def test_detects_placeholders():
    assert all(
        map(is_placeholder, ["", "ANON", "Anonymized^^", "n/a", "000000", "NO ID", "XXXX", "Patient ID"])
    )
    assert not any(map(is_placeholder, ["ANON17", "100", "Anona", "P_00038", "山田"]))


def test_identity_matching_two_patients_joins_neither():
    assert group_patients(
        [create_identity("7"), create_identity("7", "Roe Ann"), create_identity("7", "Poe Eva")]
    ) == [0, 1, 2]
    assert group_patients(
        [create_identity("7"), create_identity("7", "Roe Ann"), create_identity(), create_identity()]
    ) == [0, 0, 1, 2]
    assert group_patients(
        [create_identity("7"), create_identity("8"), create_identity("7", other_ids=("8",))]
    ) == [0, 0, 0]


identity_strategy = st.builds(
    create_identity,
    st.sampled_from([None, "ANON", "7", "8"]),
    st.sampled_from([None, "Roe", "Roe Ann", "Roe Eva"]),
    st.sampled_from([None, 1960, 1971]),
    st.sampled_from([None, "North", "South"]),
    st.sampled_from([None, "1.2", "1.3"]),
)


@pytest.mark.slow
@settings(derandomize=True, max_examples=150, deadline=None)
@given(st.lists(identity_strategy, min_size=2, max_size=6))
def test_groups_have_one_birth_date_and_index_keys_cover_all_matches(identities):
    patient_indices = group_patients(identities)
    for first_index, first in zip(patient_indices, identities, strict=True):
        for second_index, second in zip(patient_indices, identities, strict=True):
            assert first_index != second_index or len({first.birth_date, second.birth_date} - {None}) < 2
            assert first.index_keys & second.index_keys or compare_identities(first, second) is DIFFERENT
