"""Concurrent edits apply only the fields that they change, and conflicts are left to the user."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mammoview.library import editing
from mammoview.library.labels.merging import merge_concurrent_edit
from mammoview.store import LibrarySnapshot
from mammoview.store.provenance import CaseLabels
from mammoview.values.cases import Diagnosis, Lesion
from tests.library.test_manual_edits import MASS, OTHER, read_single_case, replace_first_lesion
from tests.store.libraries import add_cases

BENIGN = Diagnosis((MASS,))
LESIONS = st.lists(
    st.builds(
        replace,
        st.sampled_from([MASS, OTHER, Lesion()]),
        pathology=st.sampled_from([None, "benign", "malignant"]),
        histology=st.sampled_from([None, "IDC"]),
    ),
    max_size=3,
    unique_by=lambda lesion: lesion.circle,
).map(lambda lesions: tuple(sorted(lesions, key=repr)))
DIAGNOSES = st.builds(
    Diagnosis, LESIONS, st.just(False), st.sampled_from([None, "A"]), st.sampled_from(["", "x"])
)


def merge_diagnoses(base, edit, current, *, prefer_edit=True):
    labels, conflicts = merge_concurrent_edit(
        CaseLabels(base), CaseLabels(edit), CaseLabels(current), prefer_edit=prefer_edit
    )
    return labels.diagnosis, conflicts


@pytest.fixture
def library(tmp_path):
    add_cases(tmp_path, [1])
    editing.update_labels(
        tmp_path, read_single_case(tmp_path).digest, Diagnosis((Lesion(pathology="benign"),))
    )
    return tmp_path


@given(DIAGNOSES, DIAGNOSES)
def test_one_sided_or_identical_changes_merge_without_conflict(base, changed):
    assert merge_diagnoses(base, base, changed) == merge_diagnoses(base, changed, changed) == (changed, [])
    assert merge_diagnoses(base, changed, base) == (changed, [])


@pytest.mark.parametrize(
    ("edit", "current"),
    [
        (
            replace_first_lesion(BENIGN, pathology=None, high_risk=True),
            replace_first_lesion(BENIGN, pathology="malignant"),
        ),
        (
            replace_first_lesion(BENIGN, pathology=None, high_risk=True),
            replace_first_lesion(BENIGN, pathology=None),
        ),
        (Diagnosis(normal=True), replace_first_lesion(BENIGN, pathology="malignant")),
        (replace_first_lesion(BENIGN, pathology="malignant"), Diagnosis(normal=True)),
        (Diagnosis(normal=True), Diagnosis((MASS, OTHER))),
        (replace(BENIGN, note="a"), replace(BENIGN, note="b")),
    ],
)
def test_a_conflict_is_described_and_resolves_to_either_side(edit, current):
    for prefer_edit, expected in ((True, edit), (False, current)):
        merged, conflicts = merge_diagnoses(BENIGN, edit, current, prefer_edit=prefer_edit)
        assert merged == expected and conflicts


def test_merges_changes_to_different_lesions():
    confirmed = replace(OTHER, pathology="malignant")
    assert merge_diagnoses(Diagnosis((MASS, OTHER)), Diagnosis((MASS, confirmed)), Diagnosis((OTHER,))) == (
        Diagnosis((confirmed,)),
        [],
    )


def test_merges_simultaneous_edits_of_different_fields(library):
    base = read_single_case(library)
    edits = [
        (replace_first_lesion(base.diagnosis, pathology="malignant"), None),
        (replace(base.diagnosis, note="seen"), base.title),
        (base.diagnosis, "A title"),
    ]
    with ThreadPoolExecutor(3) as pool:
        list(
            pool.map(
                lambda edit: editing.update_labels(library, base.digest, edit[0], title=edit[1], base=base),
                edits,
            )
        )
    case = read_single_case(library)
    assert (case.diagnosis.pathology, case.diagnosis.note, case.title) == ("malignant", "seen", "A title")


@pytest.mark.parametrize(("prefer_edit", "expected"), [(True, "A"), (False, "D")])
def test_a_conflict_saves_nothing_until_it_is_resolved(library, prefer_edit, expected):
    base = read_single_case(library)
    current = editing.update_labels(library, base.digest, replace(base.diagnosis, density="D"), base=base)
    with pytest.raises(
        editing.EditConflictError, match='density is now "D" in the library, and "A"'
    ) as raised:
        editing.update_labels(
            library, base.digest, replace(base.diagnosis, density="A", note="seen"), base=base
        )
    assert read_single_case(library) == current
    raised.value.resolve(prefer_edit)
    assert read_single_case(library).diagnosis == replace(base.diagnosis, density=expected, note="seen")


def test_outlines_merge_per_mask_and_conflict_on_same_mask(library):
    digest = read_single_case(library).digest
    base = LibrarySnapshot.open(library).read_anatomy(digest)
    rows = np.indices(base.breast.shape)[0]
    top, bottom = np.percentile(rows[base.breast], [30, 80])
    first_pectoral, second_pectoral = base.breast & (rows < top), base.breast & (rows < top - 3)
    editing.save_outlines(library, digest, replace(base, pectoral=first_pectoral), base=base)
    editing.save_outlines(library, digest, replace(base, breast=base.breast & (rows < bottom)), base=base)
    for stale_base in (None, base):
        with pytest.raises(editing.EditConflictError, match="pectoral") as raised:
            editing.save_outlines(library, digest, replace(base, pectoral=second_pectoral), base=stale_base)
        assert np.array_equal(LibrarySnapshot.open(library).read_anatomy(digest).pectoral, first_pectoral)
    raised.value.resolve(True)
    saved = LibrarySnapshot.open(library).read_anatomy(digest)
    assert np.array_equal(saved.pectoral, second_pectoral)
    assert np.array_equal(saved.breast, base.breast & (rows < bottom))
