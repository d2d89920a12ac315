"""Tests of term agreement and hubness against hand-computed values."""

from types import SimpleNamespace

import numpy as np
import pytest

from mammoview.evaluation.cross_validation import RetrievalRun
from mammoview.evaluation.neighbor_metrics import score_hubness, score_term_agreement
from mammoview.search.rows import FeatureRows
from mammoview.values.cases import Case, Diagnosis, Lesion

MARGINS = ["spiculated", "indistinct, spiculated", "indistinct", "circumscribed", None, None, None]
MATCHES = [[2, 1, 3, 4, 5, 6], [0, 2], [1], [4, 5, 6, 0, 2, 1], [2], [], [2]]


class CaseList(list):
    label_group_indices = np.arange(len(MARGINS))


@pytest.fixture
def retrieval_run():
    """Return a run in which each case is one patient and one fold, and is searched for once."""
    indices = np.arange(len(MARGINS))
    library = SimpleNamespace(
        cases=CaseList(Case("", "", "", "", Diagnosis((Lesion(mass_margin=margin),))) for margin in MARGINS),
        folds=SimpleNamespace(fold_indices=indices),
        patients=SimpleNamespace(patient_indices=indices),
    )
    rows = FeatureRows.from_image_features(indices, np.zeros((len(indices), 1)))
    return RetrievalRun(library, rows, rows, [indices != index for index in indices], MATCHES, 0)


def test_term_agreement_counts_any_shared_term_among_five(retrieval_run):
    score = score_term_agreement(retrieval_run, "mass_margin")
    assert score.queries == 4
    assert score.value == pytest.approx(np.mean([1 / 5, 1, 1, 0]))
    assert score.chance == pytest.approx(np.mean([1 / 3, 2 / 3, 1 / 3, 0]))
    assert score_term_agreement(retrieval_run, "calcification_morphology") is None


def test_hubness_is_fraction_of_queries_with_most_frequent_case(retrieval_run):
    assert score_hubness(retrieval_run).value == pytest.approx(5 / 7)
