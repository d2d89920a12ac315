"""Standardization and feature selection, the only steps that are fitted on a user's library."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammoview.descriptors.distance_calibration import DistanceCalibration
from mammoview.descriptors.feature_space import FeatureSpace
from mammoview.search.search_spec import NO_SELECTION, SearchSpec
from mammoview.selection import methods
from mammoview.selection.methods import Effect, Selection
from mammoview.store import LibrarySnapshot
from mammoview.values import Array, ProgressCallback


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """The rows that a fit uses. Each array has one entry per row."""

    values: Array
    labels: Array
    """The class name, or "" if unknown."""
    patients: Array

    def select_subset(self, selector: Array) -> TrainingSet:
        """Return the rows that `selector`, a boolean mask or an index array, selects."""
        return TrainingSet(self.values[selector], self.labels[selector], self.patients[selector])


@dataclass(frozen=True, eq=False)
class FittedSpace:
    """A feature space with its distance calibration and the diagnostics of its feature selection."""

    space: FeatureSpace
    calibration: DistanceCalibration
    effects: Sequence[Effect] = ()
    note: str = ""
    duration_s: float = 0.0


def build_fixed_space(search: SearchSpec) -> FittedSpace:
    """Return the space of a search whose `needs_fitting` is false."""
    comparison = search.comparison
    calibration = comparison.extractor.get_fixed_calibration(whole=comparison.whole)
    assert calibration
    return FittedSpace(FeatureSpace(comparison.columns.indices), calibration)


def fit_space(
    search: SearchSpec, training: TrainingSet, progress: ProgressCallback, cache: SelectionCache | None = None
) -> FittedSpace:
    """Fit feature selection, standardization and distance calibration on `training` only.

    The selection is read from and written to `cache`, if given.
    """
    comparison, values = search.comparison, training.values
    columns = comparison.columns
    if len(values) < 2:
        # Standardization needs at least two rows. Unscaled distances still rank the cases.
        return FittedSpace(
            FeatureSpace(columns.indices), DistanceCalibration.from_points(values, training.patients)
        )
    selection, duration_s = Selection(np.arange(len(columns.indices))), 0.0
    if search.method != NO_SELECTION:
        selection, duration_s = (cache and cache.read_selection()) or _run_selection(
            search, training, progress, cache
        )
    selected_columns = columns.indices[selection.columns]
    fixed_calibration = comparison.extractor.get_fixed_calibration(whole=comparison.whole)
    space = (
        FeatureSpace(selected_columns)
        if fixed_calibration
        else FeatureSpace.fit_standardization(values, selected_columns)
    )
    calibration = DistanceCalibration.from_points(space.transform_values(values), training.patients)
    return FittedSpace(space, calibration, selection.effects, selection.note, duration_s)


def _run_selection(
    search: SearchSpec, training: TrainingSet, progress: ProgressCallback, cache: SelectionCache | None
) -> tuple[Selection, float]:
    columns, start_time = search.comparison.columns, time.perf_counter()
    selection = methods.select(
        search.method,
        FeatureSpace.fit_standardization(training.values, columns.indices).transform_values(training.values),
        [label or None for label in training.labels.tolist()],
        training.patients,
        parameters=dict(search.parameters),
        groups=columns.gene_indices,
        paper_groups=columns.paper_groups,
        progress=progress,
    )
    duration_s = time.perf_counter() - start_time
    if cache:
        cache.write_selection(selection, duration_s)
    return selection, duration_s


class SelectionCache:
    """A feature selection cached in the library directory, valid while its inputs are unchanged."""

    def __init__(
        self, store: LibrarySnapshot, scope: object, search: SearchSpec, training: TrainingSet
    ) -> None:
        """`scope` is a JSON-serializable value that distinguishes selections of the same search."""
        cache_key = scope, search.comparison.columns.names, search.method, search.label, search.parameters
        self._store, self._name = store, f"selection {json.dumps(cache_key)}"
        patients = np.unique(training.patients, return_inverse=True)[1]
        inputs = b"".join(array.tobytes() for array in (training.values, training.labels, patients))
        self._input_digest = f"{methods.SELECTION_REVISION} {hashlib.sha256(inputs).hexdigest()}"

    def read_selection(self) -> tuple[Selection, float] | None:
        """Return the cached selection and its duration in seconds, or None if absent or stale."""
        saved = self._store.read_fitted(self._name) or {}
        if str(saved.get("stamp")) != self._input_digest:
            return None
        effects, note, duration_s = json.loads(str(saved["account"]))
        return Selection(
            saved["columns"], tuple(Effect(*effect_fields) for effect_fields in effects), note
        ), duration_s

    def write_selection(self, selection: Selection, duration_s: float) -> None:
        """Cache `selection` with the time that it took to compute."""
        effects = [(effect.column, effect.via, effect.p_value) for effect in selection.effects]
        diagnostics = json.dumps([effects, selection.note, duration_s], default=np.generic.item)
        metadata = {"stamp": np.array(self._input_digest), "account": np.array(diagnostics)}
        self._store.write_fitted(self._name, metadata | {"columns": selection.columns})
