"""The benign against malignant classification experiment of "Feature Reduction in Graph Analysis"."""

import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier

from mammoview.descriptors.extractors import get_extractor
from mammoview.errors import LibraryError, SelectionError
from mammoview.evaluation.bootstrap import bootstrap_score
from mammoview.evaluation.cross_validation import select_query_cases
from mammoview.evaluation.report.fitting import build_search
from mammoview.evaluation.report.html_blocks import (
    PAPER_PROTOCOL_TITLE,
    STRICT_PROTOCOL_TITLE,
    Html,
    format_number,
    format_score,
    render_conclusion,
    render_paragraph,
    render_table,
)
from mammoview.evaluation.report.plots import render_dot_plot
from mammoview.library.feature_tables import get_lesion_rois
from mammoview.search.fitting import TrainingSet, fit_space
from mammoview.search.folds import FOLD_COUNT, NO_HELD_OUT_FOLDS
from mammoview.search.library import Library
from mammoview.search.rows import FeatureRows
from mammoview.search.search_spec import ComparisonSpec
from mammoview.values import Array, Mask, ProgressCallback
from mammoview.values.progress import iterate_with_progress
from mammoview.values.search import Score

_FEATURE_SET = "statistical"
_CLASSES = ("benign", "malignant")
_MIN_PATIENT_COUNT = 3
_SELECTION_TITLES = {"none": "all features", "sfs": "SFS", "graph": "graph analysis"}
_PARAMETERS = {"sfs": {"count": 26}}
_CLASSIFIERS = {
    # The slight penalty only keeps separable classes solvable.
    "Logistic": LogisticRegression(alpha=1e-4, max_iter=2000),
    "Network": MLPClassifier((10,), max_iter=1000, random_state=0),
}
# Features, true-positive rate, false-positive rate and squared error, from the paper's tables 5 and 6.
_PUBLISHED_RESULTS = {
    ("Logistic", "none"): (50, 0.8294, 0.1451, 0.052),
    ("Logistic", "sfs"): (26, 0.7741, 0.1872, 0.102),
    ("Logistic", "graph"): (13, 0.8164, 0.1506, 0.084),
    ("Network", "none"): (50, 0.8332, 0.1442, 0.034),
    ("Network", "sfs"): (26, 0.7859, 0.1602, 0.083),
    ("Network", "graph"): (13, 0.8235, 0.1502, 0.065),
}


@dataclass(frozen=True, eq=False)
class Predictions:
    """Each lesion's probability of being malignant."""

    probabilities: dict[str, Array]
    """By classifier name, shape (lesions,)."""
    base_rates: Array
    """For each lesion, the fraction of malignant lesions in its training set."""
    feature_counts: tuple[int, ...]
    """The number of selected features in each split."""


@dataclass(frozen=True)
class ClassificationMetrics:
    """The scores of one classifier, at a probability threshold of 0.5."""

    true_positive: Score
    false_positive: Score
    squared_error: Score
    accuracy: Score
    """Balanced accuracy."""


def predict_malignancy(
    lesions: TrainingSet, splits: Sequence[tuple[Mask, Mask]], method: str, progress: ProgressCallback
) -> Predictions:
    """Train each classifier on each (training mask, test mask) split and predict its test lesions.

    If `method` selects no feature, the prediction is the training set's base rate.
    """
    values, labels = lesions.values, lesions.labels
    malignant = labels == "malignant"
    probabilities = {name: np.zeros(len(values)) for name in _CLASSIFIERS}
    base_rates, feature_counts = np.zeros(len(values)), []
    for training_mask, test_mask in splits:
        if len(set(labels[training_mask])) < 2:
            raise LibraryError("Leaving out one fold of patients leaves lesions of one class only.")
        base_rates[test_mask] = malignant[training_mask].mean()
        try:
            search = build_search(_FEATURE_SET, method, _PARAMETERS.get(method))
            points = fit_space(search, lesions.select_subset(training_mask), progress).space.transform_values(
                values
            )
        except SelectionError:
            points = values[:, :0]
        feature_counts.append(points.shape[1])
        for name, estimator in _CLASSIFIERS.items():
            progress("Training classifiers", 0, 0)
            probabilities[name][test_mask] = base_rates[test_mask]
            if points.shape[1]:
                with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
                    model = clone(estimator).fit(
                        points[training_mask].astype(float), malignant[training_mask]
                    )
                probabilities[name][test_mask] = model.predict_proba(points.astype(float))[test_mask, 1]
    return Predictions(probabilities, base_rates, tuple(feature_counts))


def compute_classification_metrics(
    lesions: TrainingSet, probabilities: Array, base_rates: Array
) -> ClassificationMetrics:
    """Return the rates, mean squared error and balanced accuracy of `probabilities`."""
    malignant, patients = lesions.labels == "malignant", lesions.patients
    predicted_malignant = probabilities > 0.5
    return ClassificationMetrics(
        bootstrap_score(predicted_malignant[malignant].astype(float), patients[malignant]),
        bootstrap_score(predicted_malignant[~malignant].astype(float), patients[~malignant]),
        bootstrap_score(
            (probabilities - malignant) ** 2, patients, chance_levels=(base_rates - malignant) ** 2
        ),
        bootstrap_score(
            (predicted_malignant == malignant).astype(float),
            patients,
            malignant,
            np.full(len(predicted_malignant), 0.5),
        ),
    )


def compare_classifiers(library: Library, progress: ProgressCallback) -> Iterator[Html]:
    """Yield the report section that compares the classifiers with the published results."""
    yield render_paragraph(
        "Annotated lesions, benign or malignant, by the 50 statistical values. The paper names no test "
        "split, so its protocol is taken to be selection, training and scoring on the same lesions. It "
        "describes neither model: here the logistic regression is all but unpenalised, and the network has "
        "one hidden layer of 10 units, trained for up to 1,000 passes. SFS keeps 26 features, as in the "
        "paper. A lesion is called malignant above a probability of 0.5. By chance the two rates are "
        "equal, and the squared error is that of always answering the base rate. A fit that keeps no "
        "feature answers the base rate."
    )
    lesion_rows = _get_lesion_rows(library, progress)
    lesions, folds = (
        library.build_training_set(lesion_rows, "pathology"),
        library.folds.fold_indices[lesion_rows.cases],
    )
    splits = {
        STRICT_PROTOCOL_TITLE: [
            (library.folds.get_training_mask(frozenset({fold}))[lesion_rows.cases], folds == fold)
            for fold in range(FOLD_COUNT)
        ],
        PAPER_PROTOCOL_TITLE: [
            (library.folds.get_training_mask(NO_HELD_OUT_FOLDS)[lesion_rows.cases], folds >= 0)
        ],
    }
    runs = [(protocol, method) for protocol in splits for method in _SELECTION_TITLES]
    predictions = {
        (protocol, method): predict_malignancy(lesions, splits[protocol], method, step_progress)
        for (protocol, method), step_progress in iterate_with_progress("Training classifiers", runs, progress)
    }
    malignant_count = int((lesions.labels == "malignant").sum())
    header = (
        "",
        "Features",
        "True positives",
        "False positives",
        "Squared error",
        "Chance",
        "Balanced accuracy",
        "Chance",
    )
    plots, sentences = [], []
    for protocol in splits:
        rows, accuracies, reproduced_names, reproduced_error_count = [], [], [], 0
        for (model, method), (_, true_positive, false_positive, error) in _PUBLISHED_RESULTS.items():
            run, name = predictions[protocol, method], _format_row_name(model, method)
            metrics = compute_classification_metrics(lesions, run.probabilities[model], run.base_rates)
            rate_cells = format_score(metrics.true_positive), format_score(metrics.false_positive)
            other_cells = (
                cell
                for score in (metrics.squared_error, metrics.accuracy)
                for cell in (format_score(score), format_number(score.chance))
            )
            rows.append((name, _format_feature_counts(run.feature_counts), *rate_cells, *other_cells))
            accuracies.append((name, metrics.accuracy))
            if metrics.accuracy.high >= (true_positive + 1 - false_positive) / 2:
                reproduced_names.append(name)
            reproduced_error_count += metrics.squared_error.low <= error
        yield render_table(
            f"{protocol}: {malignant_count} malignant and {len(folds) - malignant_count} benign lesions",
            header,
            rows,
        )
        plots.append(render_dot_plot(protocol, "Balanced accuracy", accuracies))
        error_summary = f"Squared errors that reproduce: {reproduced_error_count} of {len(rows)}."
        sentences.append(f"{protocol}: {_format_reproduction_summary(reproduced_names)} {error_summary}")
    published = [(_format_row_name(*key), *figures) for key, figures in _PUBLISHED_RESULTS.items()]
    yield render_table("Published, on 113 lesions", header[:5], published)
    yield render_paragraph(
        "A published pair of rates counts as reproduced when its balanced accuracy is not above our "
        "interval, and a squared error when it is not below ours. On the lesions that it was trained on, a "
        "model's score shows mostly how much it overfits."
    )
    yield from map(render_conclusion, sentences)
    yield from plots


def _get_lesion_rows(library: Library, progress: ProgressCallback) -> FeatureRows:
    """Return the feature rows of the annotated lesions that are proven benign or malignant."""
    extractor = get_extractor(_FEATURE_SET)
    regions = {}
    for case in select_query_cases(library, ComparisonSpec(extractor, whole=True)):
        diagnosis = library.cases[case].diagnosis
        lesion_rois = get_lesion_rois(diagnosis).items()
        regions[case] = [(roi, i) for i, roi in lesion_rois if diagnosis.lesions[i].pathology in _CLASSES]
    lesions = library.row_provider.build_region_rows(extractor, regions, progress)
    training_set = library.build_training_set(lesions, "pathology")
    for name in _CLASSES:
        if len(set(training_set.patients[training_set.labels == name])) < _MIN_PATIENT_COUNT:
            raise LibraryError(
                f"It needs annotated {name} lesions of at least {_MIN_PATIENT_COUNT} patients."
            )
    return lesions


def _format_row_name(model: str, method: str) -> str:
    return f"{model}, {_SELECTION_TITLES[method]}"


def _format_feature_counts(counts: Sequence[int]) -> str:
    if not any(counts):
        return "none selected"
    span = f"{min(counts)} to {max(counts)}" if min(counts) < max(counts) else str(counts[0])
    return f"{span}; none selected in {counts.count(0)} of {len(counts)} folds" if 0 in counts else span


def _format_reproduction_summary(names: Sequence[str]) -> str:
    if len(names) in (0, len(_PUBLISHED_RESULTS)):
        return f"the rates of {'every' if names else 'no'} row reproduce."
    return f"the rates reproduce in these rows only: {'; '.join(names)}."
