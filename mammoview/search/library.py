"""The `Library` class: an open case library, its cached indexes and similar-case search."""

from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mammoview.descriptors.extractors import (
    LEARNED_FEATURES,
    extract_query_features,
    get_extractor,
)
from mammoview.detection.calcification_clusters import detect_breast_calcifications
from mammoview.errors import ImageError, MammoviewError, WeightsError
from mammoview.library.feature_tables import get_lesion_rois
from mammoview.library.patients.patient_index import PatientIndex
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.pipeline.candidates import detect_candidates
from mammoview.search import fitting
from mammoview.search.filters import MatchFilter
from mammoview.search.fitting import FittedSpace, SelectionCache, TrainingSet
from mammoview.search.folds import NO_HELD_OUT_FOLDS, HeldOutFolds, PatientFolds
from mammoview.search.index import SearchIndex
from mammoview.search.locks import KeyedLocks
from mammoview.search.matches import SearchTarget, find_nearest_matches
from mammoview.search.row_cache import load_all_rows
from mammoview.search.row_provider import RowProvider
from mammoview.search.rows import FeatureRows, RowKind, SearchItem
from mammoview.search.search_spec import NO_SELECTION, ComparisonSpec, SearchSpec
from mammoview.search.table_loader import FeatureTableLoader
from mammoview.selection.methods import get_selection_method
from mammoview.store import CaseSequence, LibrarySnapshot
from mammoview.values import Array, ProgressCallback, ignore_progress
from mammoview.values.cases import Case
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.presets import DEFAULT_PRESET, PAPER_PRESET, Preset
from mammoview.values.search import Options, RoiCandidate, SearchResult, SelectionLabel
from mammoview.values.segmentation import Anatomy, Segmentation

_DEFAULT_OPTIONS = Options()
_MIN_PATIENTS_PER_CLASS = 4
_MAX_CACHE_SIZE = 32
MISSING_MODEL_MESSAGE = (
    "The image model is missing, and the default search needs it. Download it or copy it from a folder: "
    "in the window with Download or From a folder, in a command by running it online or with --weights "
    "FOLDER, in Python with fetch_weights(). The papers' features need no model, but match at about chance: "
    "choose them under Features, or with --features region."
)


class Library:
    """A snapshot of a library's cases at the time it was opened. Thread-safe."""

    def __init__(
        self,
        store: LibrarySnapshot,
        *,
        model: ImageModel = DEFAULT_MODEL,
        scheduler: str | None = None,
        jobs: int | None = None,
    ) -> None:
        self.store, self.path, self.model = store, store.path, model
        self.other_libraries: tuple[Library, ...] = ()
        self.patients = PatientIndex(store)
        self.tables = FeatureTableLoader(store, scheduler, jobs)
        self.row_provider = RowProvider(store, self.tables, lambda: model if model.is_available() else None)
        self._locks = KeyedLocks()
        self._cache: OrderedDict[Hashable, Any] = OrderedDict()
        self._selectable: dict[tuple[SelectionLabel, bool], bool] = {}

    @classmethod
    def open(
        cls,
        path: Path | str,
        *,
        model: ImageModel = DEFAULT_MODEL,
        scheduler: str | None = None,
        jobs: int | None = None,
    ) -> Library:
        """Open the library directory at `path`.

        `scheduler` and `jobs` set where missing features are computed, as in a build.
        """
        return cls(LibrarySnapshot.open(path), model=model, scheduler=scheduler, jobs=jobs)

    def combine_with(self, others: Sequence[Library]) -> Library:
        """Return a copy that also searches `others`. Each match names its source library."""
        combined = copy(self)
        combined.other_libraries = tuple(others)
        return combined

    @property
    def cases(self) -> CaseSequence:
        return self.store.cases

    @cached_property
    def folds(self) -> PatientFolds:
        return PatientFolds.from_cases(self.cases, self.patients.patient_indices)

    def read_anatomy(self, case: Case) -> Anatomy:
        """Read the stored working-grid pixels and masks of `case`."""
        return self.store.read_anatomy(case.digest)

    def read_mammogram(self, case: Case) -> Mammogram:
        """Read the library's copy of an image at the highest stored resolution."""
        return self.store.read_full_image(case.digest).mammogram

    def prepare_default_index(self, *, progress: ProgressCallback = ignore_progress) -> None:
        """Compute any missing fingerprints and features, and build the default search index."""
        self.patients.update_fingerprints(progress)
        if self.model.is_available():
            self.get_index(  # noqa: B018
                self.build_search_spec(self.resolve_options(_DEFAULT_OPTIONS)), NO_HELD_OUT_FOLDS, progress
            ).rows_by_diagnosis

    def warm_up(self) -> None:
        """Load the model and build the patient and exam indexes, so that the first search is fast."""
        self.patients.warm_up()
        self.store.case_indices_by_exam  # noqa: B018
        if self.model.is_available():
            self.model.load()

    def resolve_options(self, options: Options, preset: Preset = DEFAULT_PRESET) -> Options:
        """Return `options` with `features`, `method` and `whole` resolved to their defaults."""
        features = options.features or preset.features or LEARNED_FEATURES
        whole = preset.region_represents_image if options.whole is None else options.whole
        method = options.method
        if method is None:
            # The first paper's features default to its selection method.
            uses_selection = features == PAPER_PRESET.features and self._can_select_for(options.label, whole)
            method = "mrmr" if uses_selection else NO_SELECTION
        return replace(options, features=features, method=method, whole=whole)

    def build_search_spec(self, options: Options, preset: Preset = DEFAULT_PRESET) -> SearchSpec:
        """Return the specification of a search with resolved `options`.

        Raise WeightsError if the feature set requires an image model that is not installed.
        """
        assert options.features and options.method
        extractor, whole = get_extractor(options.features, self.model), bool(options.whole)
        if extractor.model and not extractor.model.is_available():
            raise WeightsError(MISSING_MODEL_MESSAGE)
        comparison = ComparisonSpec(extractor, whole, whole and preset.region_represents_image)
        parameters = tuple(
            get_selection_method(options.method).resolve_parameters(dict(options.parameters)).items()
        )
        if options.method == NO_SELECTION:
            return SearchSpec(comparison)
        return SearchSpec(comparison, options.method, options.label, parameters)

    def detect_candidates(
        self, image: WorkingImage, segmentation: Segmentation, *, progress: ProgressCallback = ignore_progress
    ) -> tuple[RoiCandidate, ...]:
        """Return up to three ROI candidates, best first. They do not depend on the library's cases."""
        _reject_for_processing(image)
        progress("Finding candidates", 0, 0)
        anatomy, calcification_step = segmentation.anatomy, segmentation.calcifications
        calcifications = (
            calcification_step.in_breast
            if calcification_step
            else detect_breast_calcifications(anatomy, image.high_resolution_pixels)
        )
        return detect_candidates(anatomy, calcifications, self.model if self.model.is_available() else None)

    def find_similar_cases(
        self,
        image: WorkingImage,
        segmentation: Segmentation,
        options: Options = _DEFAULT_OPTIONS,
        *,
        progress: ProgressCallback = ignore_progress,
    ) -> SearchResult:
        """Return the cases nearest to the segmented region, or to the whole image.

        Whole-image searches exclude crops, and a crop is always searched by its region.
        When several libraries are searched, standardization and selection are fitted on the largest.
        """
        _reject_for_processing(image)
        if options.k < 1:
            raise MammoviewError(f"The number of matches (k) must be at least 1, got {options.k}.")
        libraries = list({library.path: library for library in (self, *self.other_libraries)}.values())
        largest = max(libraries, key=lambda library: len(library.cases))
        resolved_options = largest.resolve_options(options, segmentation.settings.preset)
        extent_notes = []
        if resolved_options.whole and image.header.extent == "crop":
            extent_notes.append("A crop shows no whole breast, so its lesion was looked up.")
            resolved_options = largest.resolve_options(
                replace(options, whole=False), segmentation.settings.preset
            )
        search = largest.build_search_spec(resolved_options, segmentation.settings.preset)
        excluded_cases = {
            library: library._find_query_patient_cases(image, segmentation, resolved_options, progress)
            for library in libraries
        }
        held_out_folds = (
            largest.folds.get_folds_containing(excluded_cases[largest])
            if search.needs_fitting
            else NO_HELD_OUT_FOLDS
        )
        fit, comparison = largest.get_fitted_space(search, held_out_folds, progress), search.comparison
        targets = [
            SearchTarget(
                library.path, library._get_index_for_space(comparison, fit, progress), excluded_cases[library]
            )
            for library in libraries
        ]
        values = extract_query_features(comparison.extractor, segmentation, whole=comparison.whole)
        matches, by_diagnosis = find_nearest_matches(
            targets, values, MatchFilter.from_options(resolved_options), resolved_options.k
        )
        region = None if comparison.whole else segmentation.region.circle
        notes = self._build_notes(image, resolved_options, libraries)
        return SearchResult(
            resolved_options,
            region,
            matches,
            by_diagnosis,
            (*extent_notes, *notes),
            _collect_quality_warnings(image, segmentation, resolved_options),
        )

    def get_rows(self, comparison: ComparisonSpec, progress: ProgressCallback) -> FeatureRows:
        """Return the feature rows of all cases for `comparison`, computing any that are missing."""

        def load_rows() -> FeatureRows:
            return load_all_rows(self.store, self.row_provider, comparison, progress)

        return self._get_or_compute(self.row_provider.get_rows_version(comparison), load_rows, progress)

    def get_fitted_space(
        self, search: SearchSpec, held_out_folds: HeldOutFolds, progress: ProgressCallback
    ) -> FittedSpace:
        """Return the feature space of `search`, fitted without `held_out_folds`."""
        if not search.needs_fitting:
            return self._get_or_compute(search, lambda: fitting.build_fixed_space(search), progress)
        feature_version = self.row_provider.get_rows_version(search.comparison)

        def fit_space() -> FittedSpace:
            rows = self.get_rows(search.comparison, progress)
            training = self.build_training_set(
                rows.select_subset(self.folds.get_training_mask(held_out_folds)[rows.cases]), search.label
            )
            cache = SelectionCache(self.store, (feature_version[0], sorted(held_out_folds)), search, training)
            return fitting.fit_space(search, training, progress, cache)

        return self._get_or_compute((search, feature_version, held_out_folds), fit_space, progress)

    def get_index(
        self, search: SearchSpec, held_out_folds: HeldOutFolds, progress: ProgressCallback
    ) -> SearchIndex:
        """Return the index of all rows in the space fitted without `held_out_folds`."""
        return self._get_index_for_space(
            search.comparison, self.get_fitted_space(search, held_out_folds, progress), progress
        )

    def build_training_set(self, rows: FeatureRows, label: SelectionLabel) -> TrainingSet:
        """Return the values of `rows` with their patient indices and their classes under `label`."""
        return TrainingSet(
            rows.values, rows.get_labels(self.cases, label), self.patients.patient_indices[rows.cases]
        )

    def _get_index_for_space(
        self, comparison: ComparisonSpec, fit: FittedSpace, progress: ProgressCallback
    ) -> SearchIndex:
        rows = self.get_rows(comparison, progress)
        return self._get_or_compute((rows, fit), lambda: SearchIndex(self.cases, rows, fit), progress)

    def _get_or_compute[Value](
        self, key: Hashable, compute: Callable[[], Value], progress: ProgressCallback
    ) -> Value:
        """Return the value of `key` from the LRU cache. On a miss, only one thread computes it."""
        with self._locks.acquire_lock(key, progress):
            value = self._cache.pop(key, None)
            self._cache[key] = value = compute() if value is None else value
            while len(self._cache) > _MAX_CACHE_SIZE:
                self._cache.popitem(last=False)
            return value

    def _find_query_patient_cases(
        self, image: WorkingImage, segmentation: Segmentation, options: Options, progress: ProgressCallback
    ) -> Array:
        if not options.exclude_own_patient:
            return np.zeros(0, int)
        settings = segmentation.settings
        is_automatic = settings.preset == DEFAULT_PRESET and settings.breast_threshold is None
        self.patients.update_fingerprints(progress)
        return self.patients.find_patient_cases(
            image, options.patient_ids, segmentation.breast.mask if is_automatic else None
        )

    def _can_select_for(self, label: SelectionLabel, whole: bool) -> bool:
        """Return whether at least two classes of `label` have enough patients for feature selection."""
        if (label, whole) not in self._selectable:
            pairs = {
                (item.get_label(label), case.patient)
                for case in self.cases
                if not (whole and case.extent == "crop")
                for item in ([SearchItem(case, RowKind.IMAGE)] if whole else self._list_region_items(case))
            }
            patient_counts = Counter(name for name, _ in pairs if name)
            self._selectable[label, whole] = (
                sum(count >= _MIN_PATIENTS_PER_CLASS for count in patient_counts.values()) >= 2
            )
        return self._selectable[label, whole]

    def _list_region_items(self, case: Case) -> list[SearchItem]:
        lesion_items = [SearchItem(case, RowKind.LESION, i) for i in get_lesion_rois(case.diagnosis)]
        return lesion_items + [
            SearchItem(case, RowKind.CANDIDATE)
        ] * self.row_provider.provides_hard_negatives(case)

    def _build_notes(
        self, image: WorkingImage, resolved_options: Options, libraries: list[Library]
    ) -> list[str]:
        notes = []
        if not resolved_options.whole and not self.model.is_available():
            notes.append("The image model is missing, so candidates are only the brightest regions.")
        if not resolved_options.whole and not any(
            library.row_provider.has_marked_lesions for library in libraries
        ):
            notes.append("This library has no annotated lesions, so it shows each image's top candidates.")
        if resolved_options.whole and {
            case.extent for library in libraries for case in library.cases.label_representatives
        } == {"crop"}:
            notes.append("This library holds only crops, which a whole-image lookup leaves out.")
        if image.header.frame_count > 1:
            notes.append("Only one frame of this multi-frame image was searched.")
        return notes


def _collect_quality_warnings(
    image: WorkingImage, segmentation: Segmentation, resolved_options: Options
) -> tuple[str, ...]:
    region_unused = resolved_options.whole and not segmentation.settings.preset.region_represents_image
    segmentation_warnings = (
        warning
        for warning in segmentation.quality_warnings
        if not (region_unused and warning == segmentation.region.doubt)
    )
    return *image.header.quality_warnings, *segmentation_warnings


def _reject_for_processing(image: WorkingImage) -> None:
    if image.header.is_for_processing:
        raise ImageError("it is a raw image (FOR PROCESSING), which cannot be compared with processed ones")
