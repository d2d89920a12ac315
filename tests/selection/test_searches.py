"""The search-based methods, compared with brute-force nearest-neighbor precision."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from mammoview.selection.fitness import PrecisionFitness
from mammoview.selection.methods import select
from mammoview.selection.sample import draw_sample
from mammoview.selection.sfs import ForwardSelection
from tests.selection.tables import generate_dense_table, generate_planted_table


def compute_reference_precision(values, labels, patients, columns, k=15):
    selected_values = (values / values.std(axis=0))[:, list(columns)]
    distances = np.where(patients[:, None] == patients, np.inf, cdist(selected_values, selected_values))
    precisions = (labels[distances.argsort(axis=1)[:, :k]] == labels[:, None]).mean(axis=1)
    return np.mean([precisions[labels == label].mean() for label in set(labels)])


def build_fitness(table):
    return PrecisionFitness(draw_sample(ForwardSelection(), *table, max_rows=600, seed=0), 15)


@pytest.mark.parametrize("columns", [[3], [3, 11, 20], range(30)])
def test_fitness_is_total_precision_with_classes_balanced(columns):
    values, labels, patients = generate_planted_table(classes=4)
    table = values, np.minimum(labels, 2), patients
    fitness = build_fitness(table)
    score = fitness.toggle_columns(fitness.empty_subset, np.array(columns)).score
    assert score / 300 == pytest.approx(compute_reference_precision(*table, columns), abs=0.002)


def test_distances_do_not_depend_on_the_path_to_a_subset():
    fitness, random = build_fitness(generate_planted_table(80)), np.random.default_rng(0)
    subset = fitness.empty_subset
    for _ in range(200):
        subset = fitness.toggle_columns(subset, random.permutation(30)[: random.integers(1, 9)])
    fresh = fitness.toggle_columns(fitness.empty_subset, np.flatnonzero(subset.support))
    np.testing.assert_array_equal(subset.squared_distances, fresh.squared_distances)


@pytest.mark.parametrize("name", ["sfs", "sbs", "neighbourhood", "genetic"])
def test_patient_identifying_feature_is_not_selected(name):
    random = np.random.default_rng(0)
    patients = np.arange(12).repeat(20)
    labels = patients % 2
    values = np.column_stack([patients + 0.01 * random.normal(size=240), labels + random.normal(size=240)])
    parameters = {"sfs": {"count": 1}, "sbs": {"count": 1}, "neighbourhood": {"trials": 100}}.get(name, {})
    assert list(select(name, values, labels, patients, parameters=parameters).columns) == [1]
    assert 0 in select(name, values, labels, np.arange(240), parameters=parameters).columns


def test_each_forward_step_is_the_best_one():
    table = generate_planted_table(160)
    order = list(select("sfs", *table, parameters={"count": 5}).columns)
    for step in range(5):
        best = max(
            compute_reference_precision(*table, [*order[:step], c])
            for c in range(30)
            if c not in order[:step]
        )
        assert compute_reference_precision(*table, order[: step + 1]) > best - 0.002


def test_a_backward_step_is_the_best_one():
    table = generate_planted_table(160)
    best = max(compute_reference_precision(*table, set(range(30)) - {column}) for column in range(30))
    assert (
        compute_reference_precision(*table, select("sbs", *table, parameters={"count": 29}).columns)
        > best - 0.002
    )


@pytest.mark.slow
def test_neighbourhood_search_finds_interacting_pair():
    values = np.random.default_rng(0).normal(size=(200, 12))
    labels = values[:, 4] * values[:, 9] > 0
    selection = select("neighbourhood", values, labels, np.arange(200), parameters={"trials": 1500})
    assert list(selection.columns) == [4, 9]


def test_ties_go_to_the_smaller_subset():
    labels = np.arange(60) % 2
    values = 50 * labels[:, None] + np.random.default_rng(0).normal(size=(60, 6))
    assert (
        len(select("neighbourhood", values, labels, np.arange(60), parameters={"trials": 200}).columns) == 1
    )


def test_genes_are_selected_as_units():
    groups = np.arange(30) // 3
    selected = select("genetic", *generate_planted_table(), groups=groups).columns
    assert 0 < len(selected) < 30
    np.testing.assert_array_equal(selected, np.flatnonzero(np.isin(groups, groups[selected])))


def test_generations_improve_on_the_first():
    table = generate_dense_table(200, 60)
    table = table.values, table.labels > 0, table.patients
    first, last = (select("genetic", *table, parameters={"generations": n}).columns for n in (1, 100))
    assert compute_reference_precision(*table, last) > compute_reference_precision(*table, first) + 0.005


def test_genetic_search_stops_at_perfect_precision():
    labels, generations = np.arange(60) % 2, []
    values = 50 * labels[:, None] + np.random.default_rng(0).normal(size=(60, 6))
    select("genetic", values, labels, np.arange(60), progress=lambda _, done, __: generations.append(done))
    assert set(generations) == {0}
