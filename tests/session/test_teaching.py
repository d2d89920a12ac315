"""Tests of grading, case sampling and the result store, without a window."""

import datetime
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mammoview.errors import MammoviewError
from mammoview.session.teaching.case_sampling import CaseCriteria, CasePool, sample_cases
from mammoview.session.teaching.grading import (
    UNSPECIFIED_FINDING,
    FindingCounts,
    LearnerAnnotation,
    count_by_finding,
    grade_answer,
)
from mammoview.session.teaching.result_store import TeachingResultStore
from mammoview.values.cases import Case, Diagnosis, Lesion
from mammoview.values.geometry import Circle

MASS = Lesion(Circle(100, 100, 20), "mass", "malignant", finding_id="a")


def create_case(digest, *lesions, normal=False):
    return Case(digest, digest, "patient", "source", Diagnosis(lesions, normal), exam="exam")


@pytest.mark.parametrize("view", ["cc", "mlo"])
def test_linked_finding_counts_once_and_is_detected_in_either_view(view):
    exam = create_case("cc", MASS), create_case("mlo", MASS), create_case("other", normal=True)
    annotations = [
        LearnerAnnotation(view, (110, 100)),
        LearnerAnnotation(view, (100, 100)),
        LearnerAnnotation("other", (100, 100)),
    ]
    assert count_by_finding([grade_answer(exam, annotations, "4")]) == [
        FindingCounts("mass", 1, 0, 0),
        FindingCounts(UNSPECIFIED_FINDING, 0, 0, 1),
    ]


def test_annotation_outside_lesion_is_miss_and_false_positive():
    graded_answer = grade_answer(
        [create_case("cc", MASS)], [LearnerAnnotation("cc", (100, 140), "mass")], "4"
    )
    assert count_by_finding([graded_answer]) == [FindingCounts("mass", 0, 1, 1)]


def test_no_false_positive_without_ground_truth_location():
    exam = create_case("unlocated", Lesion(None, "calcification")), create_case("unknown")
    graded_answer = grade_answer(exam, [LearnerAnnotation(case.digest, (5, 5)) for case in exam], "0")
    assert count_by_finding([graded_answer]) == [FindingCounts("calcification", 1, 0, 0)]
    assert grade_answer(exam, [], "1").missed_lesions


def test_criteria_require_finding_and_pathology_on_same_lesion():
    case = create_case("cc", MASS, Lesion(None, "calcification", "benign"))
    assert CaseCriteria(finding="mass", pathology="malignant").matches_case(case)
    assert not CaseCriteria(finding="calcification", pathology="malignant").matches_case(case)


@settings(derandomize=True, deadline=None)
@given(st.integers(1, 30), st.integers(0, 30), st.integers(1, 30), st.sampled_from([0, 1 / 3, 1 / 2, 3 / 4]))
def test_sampled_cases_are_unique_and_include_a_matching_case(
    matching_count, normal_count, case_count, normal_fraction
):
    pool = CasePool(range(matching_count), range(-normal_count, 0))
    cases = sample_cases(
        pool, CaseCriteria(case_count=case_count, normal_fraction=normal_fraction), Random(0)
    )
    assert len(set(cases)) == len(cases) <= case_count and max(cases) >= 0
    assert normal_fraction or min(cases) >= 0
    assert matching_count < case_count or len(cases) == case_count


@pytest.mark.parametrize("content", ["", "[]", '{"version": 1, "lists": {}, "rounds": {"a": 3}}'])
def test_damaged_file_is_reported_and_renamed(tmp_path, content):
    store = TeachingResultStore(tmp_path / "teaching.json")
    store.path.write_text(content)
    with pytest.raises(MammoviewError, match="damaged"):
        store.read_rounds()
    store.add_answer(
        "a", datetime.datetime.now().astimezone(), "cc", grade_answer([create_case("cc", MASS)], [], "1")
    )
    assert [saved_round.summary for saved_round in store.read_rounds()] == [
        "1 case. Found 0 of 1 lesion, no false positives."
    ]
    assert [file.read_text() for file in tmp_path.glob("*damaged*")] == [content]


def test_newer_version_is_not_overwritten(tmp_path):
    store = TeachingResultStore(tmp_path / "teaching.json")
    store.path.write_text('{"version": 3}')
    with pytest.raises(MammoviewError, match="newer"):
        store.save_case_list("Monday", ["cc"])
    assert store.path.read_text() == '{"version": 3}'
