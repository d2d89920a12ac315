"""Training sample preparation and result handling, shared by all selectors."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted, validate_data

from mammoview.errors import SelectionError
from mammoview.values import Array, Mask

MAX_FILTER_ROWS = 5000
"""The row limit for methods whose cost is linear in the number of rows."""
MIN_ROWS_PER_CLASS = 20
"""Sampling reserves up to this many rows for each class."""


@dataclass(frozen=True)
class TrainingSample:
    """The validated, standardized rows and columns that a selector is fitted on."""

    values: Array
    """(row, column) float32 z-scores, with no constant column."""
    labels: Array
    """Class indices from 0."""
    patients: Array
    columns: Array
    """Each column's index in the caller's table."""
    notes: tuple[str, ...]

    @property
    def class_count(self) -> int:
        return int(self.labels.max()) + 1

    def get_one_vs_rest_masks(self) -> list[Mask]:
        """Return the row mask of each one-vs-rest test. Two classes need only one."""
        return [self.labels == label for label in range(self.class_count if self.class_count > 2 else 1)]

    def select_columns(self, columns: Array, note: str) -> TrainingSample:
        """Return the sample restricted to `columns`, with `note` appended."""
        values = self.values[:, columns]
        return replace(self, values=values, columns=self.columns[columns], notes=(*self.notes, note))


def _sample_stratified(labels: Array, limit: int, seed: int) -> Array:
    """Return `limit` sorted row indices: a reserved number per class, and the rest at random."""
    order = np.random.default_rng(seed).permutation(len(labels))
    class_count = labels.max() + 1
    reserved = np.zeros(len(labels), bool)
    for label in range(class_count):
        reserved[np.flatnonzero(labels[order] == label)[: min(MIN_ROWS_PER_CLASS, limit // class_count)]] = (
            True
        )
    return np.sort(np.concatenate([order[reserved], order[~reserved]])[:limit])


def _encode_labels(items: Array) -> Array:
    return np.unique(items, return_inverse=True)[1]


def draw_sample(
    selector: Any, table: Any, labels: Any, patients: Any, *, max_rows: int, seed: int
) -> TrainingSample:
    """Validate and standardize at most `max_rows` rows of a (row, feature) table.

    Excludes rows labeled None, classes with a single patient (which nothing could match) and constant
    columns. `labels` is None for an unsupervised selector. If `patients` is None, each row is a separate
    patient. Raises SelectionError.
    """
    validate_data(selector, table, skip_check_array=True)
    table = np.asarray(table)
    is_supervised = labels is not None
    labels = np.asarray(labels) if is_supervised else np.zeros(len(table), int)
    patients = np.arange(len(table)) if patients is None else np.asarray(patients)
    if table.ndim != 2 or not len(table) == len(labels) == len(patients):
        raise SelectionError(
            "Selection needs a 2-D table with one label and one patient for each row, got "
            f"shape {table.shape}, {len(labels)} labels and {len(patients)} patients."
        )

    notes = []
    row_indices = np.flatnonzero(np.not_equal(labels.astype(object), np.array(None)))
    if len(row_indices) > max_rows:
        notes.append(f"Fitted on a seeded sample of {max_rows:,} of the {len(row_indices):,} rows.")
        row_indices = row_indices[
            _sample_stratified(_encode_labels(labels[row_indices].astype(str)), max_rows, seed)
        ]
    names, codes = np.unique(labels[row_indices].astype(str), return_inverse=True)
    patient_codes = _encode_labels(patients[row_indices])
    single_patient_codes = [
        code for code in range(len(names)) if len(np.unique(patient_codes[codes == code])) < 2
    ]
    if len(names) - len(single_patient_codes) < 1 + is_supervised:
        requirement = "two classes of this label, each with" if is_supervised else "cases of"
        raise SelectionError(
            f"Selection needs {requirement} at least two patients. "
            "Add cases, choose another label or use no selection."
        )
    if single_patient_codes:
        notes.append(f"Left out, having one patient only: {', '.join(names[single_patient_codes])}.")
    usable = ~np.isin(codes, single_patient_codes)

    values = table[row_indices[usable]].astype(float, copy=False)
    if not np.isfinite(values).all():
        raise SelectionError(
            f"The feature table has {np.count_nonzero(~np.isfinite(values))} values that are not finite."
        )
    mean = values.mean(axis=0)
    values -= mean
    deviation = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
    columns = np.flatnonzero(deviation > 1e-9 * np.abs(mean))
    if not len(columns):
        raise SelectionError("Every feature is the same in all cases, so there is nothing to select.")
    if len(columns) < len(mean):
        notes.append(f"Constant features left out: {len(mean) - len(columns)}.")
    z_scores = values.astype(np.float32).take(columns, axis=1) / deviation[columns].astype(np.float32)
    return TrainingSample(
        z_scores, _encode_labels(codes[usable]), patient_codes[usable], columns, tuple(notes)
    )


def store_selection(
    selector: Any,
    sample: TrainingSample,
    selected_columns: Any,
    *,
    error_hint: str = "",
    requested_count: int = 0,
) -> None:
    """Set the selector's `columns_` and `note_`. Raises SelectionError, with `error_hint`, if none is
    selected.
    """
    if not len(selected_columns):
        raise SelectionError(f"This method kept no feature. {error_hint}")
    shortfall = (
        [f"Only {len(selected_columns)} features were available."]
        if len(selected_columns) < requested_count
        else []
    )
    selector.columns_ = sample.columns[selected_columns]
    selector.note_ = " ".join([*sample.notes, *shortfall])


def get_support_mask(selector: Any) -> Mask:
    """Return the mask of selected columns; implements `SelectorMixin._get_support_mask`."""
    check_is_fitted(selector, "columns_")
    return np.isin(np.arange(selector.n_features_in_), selector.columns_)


def get_group_columns(groups: Any, sample: TrainingSample, feature_count: int) -> list[Array]:
    """Return the sample's column indices in each group, given one group index per original column."""
    if len(groups) != feature_count:
        raise SelectionError(f"There are {len(groups)} group numbers for {feature_count} features.")
    group_indices = np.asarray(groups)[sample.columns]
    return [np.flatnonzero(group_indices == group_index) for group_index in np.unique(group_indices)]
