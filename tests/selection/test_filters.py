"""The filter methods, compared with other libraries and the papers' examples."""

import math

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import pdist
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss, mutual_info_score

from mammoview.errors import SelectionError
from mammoview.selection.fd_ase import compute_correlation_dimension
from mammoview.selection.graph import (
    MAX_GROUP_SIZE,
    classify_group_effects,
    compute_pairwise_p_values,
    group_by_correlation,
)
from mammoview.selection.logistic import compute_multivariate_p_values, compute_univariate_p_values
from mammoview.selection.methods import Effect, select
from tests.selection.tables import COPIES, USEFUL, generate_planted_table


@pytest.mark.slow
def test_mrmr_follows_the_difference_criterion():
    values, labels, patients = generate_planted_table(130, classes=3)
    states = np.digitize(stats.zscore(values), [-0.5, 0.5]).T
    relevance = np.array([mutual_info_score(state, labels) for state in states])
    expected, redundancy = [], np.zeros(30)
    for step in range(8):
        merit = relevance - redundancy / max(step, 1)
        merit[expected] = -np.inf
        expected.append(merit.argmax())
        redundancy += [mutual_info_score(state, states[expected[-1]]) for state in states]
    assert list(select("mrmr", values, labels, patients, parameters={"count": 8}).columns) == expected


def test_t_test_matches_the_papers_critical_value():
    values, labels = np.random.default_rng(0).normal(size=(39, 300)), np.arange(39) < 20
    t = abs(stats.ttest_ind(values[labels], values[~labels]).statistic)
    expected = np.argsort(-t)[: np.count_nonzero(t > 1.305)]
    np.testing.assert_array_equal(select("t-test", values, labels, np.arange(39)).columns, expected)


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, {0, 1, 2}),
        ({"difference": 0.6}, {0, 1}),
        ({"deviation": 0.5}, {0}),
        ({"confidence": 0.9999}, {0, 1}),
    ],
)
def test_each_starminer_condition_removes_its_feature(parameters, expected):
    labels = np.arange(400) % 2
    noise = stats.zscore(np.random.default_rng(0).normal(size=(200, 4))).repeat(2, axis=0)
    values = noise + np.outer(labels, [6, 1, 0.3, 0])
    assert set(select("starminer", values, labels, np.arange(400), parameters=parameters).columns) == expected


def test_fractal_dimensions_of_known_sets():
    random = np.random.default_rng(0)
    along = random.random((800, 1))
    corners = np.array([[0, 0], [1, 0], [0.5, math.sqrt(0.75)]])
    sierpinski = (corners[random.integers(3, size=(800, 20))] * 0.5 ** np.arange(20)[:, None]).sum(axis=1)
    for points, dimension in ((along * [1, 2, 3], 1), (sierpinski, 1.585), (random.random((800, 2)), 2)):
        assert compute_correlation_dimension(pdist(points, "sqeuclidean")) == pytest.approx(
            dimension, rel=0.1
        )


def test_fd_ase_keeps_one_feature_for_each_independent_cause():
    factors = np.random.default_rng(0).random((500, 3))
    values = np.hstack([factors, 1 - 2 * factors, np.exp(factors)])
    assert sorted(select("fd-ase", values, [0] * 500, np.arange(500)).columns % 3) == [0, 1, 2]


def test_fd_ase_never_keeps_a_feature_with_its_copy():
    selected = set(select("fd-ase", *generate_planted_table()).columns)
    assert len(selected) > 10
    assert not any({useful, copy} <= selected for useful, copy in zip(USEFUL, COPIES, strict=True))


def test_fd_ase_rejects_too_few_cases():
    with pytest.raises(SelectionError, match=r"kept no feature.*add cases"):
        select("fd-ase", generate_planted_table().values[:3], [0, 1, 0], [0, 1, 2])


def test_effect_classification_matches_the_papers_entropy_tables():
    related = np.zeros((4, 4))
    related[np.triu_indices(4, 1)] = [0.000, 0.004, 0.000, 0.000, 0.022, 0.000]
    simple, multiple = np.array([0.034, 0.433, 0.363, 0.159]), np.array([0.026, 0.031, 0.241, 0.169])
    effects = list(classify_group_effects(simple, multiple, related + related.T, 0.05))
    assert effects == [Effect(0, None, 0.034), Effect(1, 0, 0.031)]
    assert list(classify_group_effects(simple, multiple, np.ones((4, 4)), 0.05)) == effects[:1]
    assert list(classify_group_effects(simple + 0.1, multiple, related + related.T, 0.05)) == []


def generate_suppressor_table():
    """Return a table in which column 4 is a suppressor variable: the nuisance term of predictor column 2."""
    random = np.random.default_rng(0)
    labels = np.arange(400) % 2
    values = random.normal(size=(200, 6)).repeat(2, axis=0)
    values[:, 0] = 1
    values[:, 2] = values[:, 4] + 0.5 * labels + 0.4 * random.normal(size=400)
    return values, labels, np.arange(400)


def test_graph_analysis_finds_an_indirect_effect():
    selection = select("graph", *generate_suppressor_table())
    assert [(effect.column, effect.via) for effect in selection.effects] == [(2, None), (4, 2)]
    assert list(selection.columns) == [2, 4]


def test_the_papers_groups_replace_correlation_groups_and_genes_do_not():
    separating_groups = [0, 0, 0, 1, 1, 1]
    assert list(select("graph", *generate_suppressor_table(), paper_groups=separating_groups).columns) == [2]
    assert list(select("graph", *generate_suppressor_table(), groups=separating_groups).columns) == [2, 4]
    with pytest.raises(SelectionError, match="2 group numbers for 6"):
        select("graph", *generate_suppressor_table(), paper_groups=[0, 1])


def test_correlation_groups_partition_the_features():
    random = np.random.default_rng(0)
    cause = np.arange(100) % 10
    features = random.normal(size=(10, 200))[cause] + 0.2 * random.normal(size=(100, 200))
    groups = group_by_correlation(stats.zscore(features, axis=1), 0.7)
    assert sorted(np.concatenate(groups)) == list(range(100))
    assert all(len(set(cause[group])) == 1 for group in groups)
    assert sorted(map(len, groups)) == [10 - MAX_GROUP_SIZE] * 10 + [MAX_GROUP_SIZE] * 10


def test_pairwise_p_values_equal_scipy():
    features = stats.zscore(generate_planted_table(40).values[:, :2]).T
    assert compute_pairwise_p_values(features)[0, 1] == pytest.approx(stats.linregress(*features).pvalue)


@pytest.mark.parametrize("members", [60, 4])
def test_simple_regression_equals_scikit_learns(members):
    outcome = np.arange(150) < members
    features = stats.zscore(
        np.random.default_rng(0).normal(size=(3, 150)) + np.outer([0, 0.5, 2], outcome), 1
    )
    expected = []
    for feature in features[:, :, None]:
        fitted = LogisticRegression(alpha=1e-9, tol=1e-9).fit(feature, outcome).predict_proba(feature)
        deviance_reduction = 2 * 150 * (log_loss(outcome, [outcome.mean()] * 150) - log_loss(outcome, fitted))
        expected.append(stats.chi2.sf(deviance_reduction, 1))
    np.testing.assert_allclose(
        compute_univariate_p_values(features.astype(np.float32), outcome), expected, rtol=1e-3
    )


def test_wald_tests_equal_the_log_odds_ratios_of_a_table():
    # Three groups of 50 with 10, 20 and 30 events; the two features mark the second and the third.
    group = np.arange(3).repeat(50)
    outcome = np.tile(np.arange(50), 3) < 10 * (group + 1)
    expected = [
        2 * stats.norm.sf(math.log(a / b * 4) / math.sqrt(1 / a + 1 / b + 1 / 10 + 1 / 40))
        for a, b in ((20, 30), (30, 20))
    ]
    np.testing.assert_allclose(
        compute_multivariate_p_values(np.array([group == 1, group == 2]), outcome), expected, 1e-3
    )


def test_a_feature_that_separates_the_classes_is_significant():
    feature = np.linspace(-1.7, 1.7, 40, dtype=np.float32)
    assert compute_univariate_p_values(feature[None], feature > 0)[0] < 1e-9
