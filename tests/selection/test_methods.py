"""Invariants of every selection method."""

from importlib import import_module

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline

from mammoview.errors import CancelledError, SelectionError
from mammoview.selection.methods import SELECTION_METHODS, select
from mammoview.selection.sample import MIN_ROWS_PER_CLASS, draw_sample
from mammoview.selection.t_test import TTest
from mammoview.values.progress import FRACTIONAL_TOTAL
from tests.selection.tables import COPIES, USEFUL, generate_dense_table, generate_planted_table

pytestmark = pytest.mark.filterwarnings("error")
FITTED = [name for name in SELECTION_METHODS if name != "none"]
SUPERVISED = [name for name in FITTED if name != "fd-ase"]
parametrize_methods = pytest.mark.parametrize("name", FITTED)
FAST_PARAMETERS = {
    "mrmr": {"count": 3},
    "sfs": {"count": 3},
    "sbs": {"count": 4},
    "neighbourhood": {"trials": 600},
    "genetic": {"generations": 40, "mutation": 0.02},
    "t-test": {"level": 0.01},
}


def run_selection(name, *table, **options):
    return select(name, *table, parameters=FAST_PARAMETERS.get(name, {}), **options)


def get_estimator_class(name):
    module, _, class_name = SELECTION_METHODS[name].estimator_path.partition(".")
    return getattr(import_module(f"mammoview.selection.{module}"), class_name)


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("name", SUPERVISED)
def test_selects_useful_features_and_little_noise(name, classes):
    selected = set(run_selection(name, *generate_planted_table(classes=classes)).columns)
    assert all(selected & pair for pair in map(set, zip(USEFUL, COPIES, strict=True)))
    assert len(selected - {*USEFUL, *COPIES}) <= (8 if name in ("genetic", "neighbourhood") else 4)


def test_none_keeps_everything():
    assert list(select("none", *generate_planted_table()).columns) == list(range(30))


@parametrize_methods
def test_selection_is_deterministic(name):
    np.testing.assert_array_equal(
        run_selection(name, *generate_planted_table(100)).columns,
        run_selection(name, *generate_planted_table(100)).columns,
    )


@pytest.mark.parametrize("name", ["genetic", "neighbourhood"])
def test_another_seed_gives_another_search(name):
    first, second = (
        select(name, *generate_dense_table(80, 60), parameters=FAST_PARAMETERS[name] | {"seed": s}).columns
        for s in (0, 1)
    )
    assert list(first) != list(second)


@parametrize_methods
def test_selectors_work_in_a_scikit_learn_pipeline(name):
    values, labels, _ = generate_planted_table(200)
    selector = clone(get_estimator_class(name)(**FAST_PARAMETERS.get(name, {})))
    model = make_pipeline(selector, KNeighborsClassifier(15)).fit(values, labels)
    np.testing.assert_array_equal(selector.transform(values), values[:, np.sort(selector.columns_)])
    assert model.score(*generate_planted_table(200, seed=1)[:2]) > 0.65


@parametrize_methods
def test_method_defaults_equal_selector_defaults(name):
    assert (
        SELECTION_METHODS[name].resolve_parameters({}).items()
        <= get_estimator_class(name)().get_params().items()
    )


@pytest.mark.slow
@parametrize_methods
def test_wide_correlated_tables_with_rare_classes(name):
    selection = run_selection(name, *generate_dense_table(120, 1500))
    assert 0 < len(selection.columns) == len(set(selection.columns)) < 1500
    assert ("first 128 of 1,500" in selection.note) == (name in ("sfs", "sbs", "neighbourhood"))


@pytest.mark.slow
@parametrize_methods
def test_large_table_is_sampled_with_a_note(name):
    selection = run_selection(name, *generate_planted_table(100_000, 26))
    assert "seeded sample of" in selection.note
    assert "100,000 rows" in selection.note
    assert set(selection.columns) & {*USEFUL, *COPIES}


def test_a_sample_keeps_rare_classes():
    labels = np.repeat(["common", "rare", "rarer"], [49_965, 30, 5])
    sample = draw_sample(TTest(), np.arange(50_000.0)[:, None], labels, None, max_rows=600, seed=0)
    assert len(sample.labels) == 600
    assert np.bincount(sample.labels)[1] >= MIN_ROWS_PER_CLASS
    assert np.bincount(sample.labels)[2] == 5


@parametrize_methods
def test_constant_columns_are_excluded_without_affecting_selection(name):
    values, labels, patients = generate_planted_table(100)
    padded = np.column_stack([np.zeros(100), np.full(100, 1 / np.pi), values])
    selection, without = (
        run_selection(name, padded, labels, patients),
        run_selection(name, values, labels, patients),
    )
    np.testing.assert_array_equal(selection.columns, without.columns + 2)
    assert [effect.column for effect in selection.effects] == [e.column + 2 for e in without.effects]
    assert "Constant features left out: 2" in selection.note


def test_unlabelled_rows_and_a_class_of_one_patient_are_left_out():
    values, labels, patients = generate_planted_table(100)
    mixed = [None] * 10 + ["distortion"] * 2 + [("benign", "malignant")[label] for label in labels[12:]]
    selection = select("t-test", values, mixed, [f"p{patient}" for patient in patients])
    assert list(selection.columns) == list(select("t-test", values[12:], labels[12:], patients[12:]).columns)
    assert "one patient only: distortion" in selection.note


@pytest.mark.parametrize("name", SUPERVISED)
@pytest.mark.parametrize(
    ("labels", "patients"), [([], []), ([0], [0]), ([0] * 4, [0, 1, 2, 3]), ([0, 0, 1, 1], [0, 1, 2, 2])]
)
def test_rejects_too_few_patients(name, labels, patients):
    with pytest.raises(SelectionError, match="two classes of this label, each with at least two patients"):
        select(name, generate_planted_table().values[: len(labels)], labels, patients)


@pytest.mark.parametrize("name", SUPERVISED)
def test_four_patients_are_enough_to_run(name):
    values = np.array([[0.0, 5], [0.1, 1], [3, 4], [3.1, 2]])
    assert 0 in select(name, values, [0, 0, 1, 1], [0, 1, 2, 3], parameters={}).columns


@pytest.mark.parametrize("name", ["mrmr", "sfs", "sbs"])
def test_excess_count_selects_all_with_a_note(name):
    selection = select(name, *generate_planted_table(60))
    assert sorted(selection.columns) == list(range(30))
    assert "Only 30" in selection.note


@pytest.mark.parametrize(
    ("name", "expected_hint"),
    [("t-test", "raise the significance"), ("graph", "raise the significance"), ("starminer", "lower the")],
)
def test_empty_selection_error_has_a_hint(name, expected_hint):
    same_in_both_classes = np.tile(generate_planted_table(40).values, (2, 1))
    with pytest.raises(SelectionError, match=f"kept no feature.*{expected_hint}"):
        select(name, same_in_both_classes, [0] * 40 + [1] * 40, np.arange(80))


@pytest.mark.parametrize(("fill", "message"), [(1.0, "same in all cases"), (np.nan, "not finite")])
def test_rejects_constant_or_non_finite_table(fill, message):
    with pytest.raises(SelectionError, match=message):
        select("mrmr", np.full((20, 3), fill), [0, 1] * 10, np.arange(20))


@pytest.mark.parametrize(
    ("name", "parameters", "message"),
    [
        ("mrmr", {"count": 0}, "whole number from 1 to 500, not 0"),
        ("sfs", {"count": 2.5}, "whole number"),
        ("t-test", {"level": float("nan")}, "Significance level"),
        ("graph", {"count": 3}, "no parameter 'count'. It has level, correlation"),
        ("none", {"count": 3}, "It has none"),
        ("pca", {}, "Choose from none, mrmr"),
    ],
)
def test_rejects_invalid_parameters(name, parameters, message):
    with pytest.raises(SelectionError, match=message):
        select(name, *generate_planted_table(20), parameters=parameters)


@pytest.mark.slow
@parametrize_methods
def test_progress_is_monotonic_and_cancellable(name):
    reports = []
    run_selection(
        name,
        *generate_dense_table(120, 140),
        progress=lambda task, done, total: reports.append((done, total)),
    )
    done, totals = zip(*reports, strict=True)
    assert set(totals) == {FRACTIONAL_TOTAL}
    assert list(done) == sorted(done)
    assert 0 == done[0] < done[-1] <= FRACTIONAL_TOTAL

    def cancel(task, done, total):
        raise CancelledError

    with pytest.raises(CancelledError):
        run_selection(name, *generate_planted_table(60), progress=cancel)
