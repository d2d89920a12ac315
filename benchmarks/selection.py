"""Benchmark feature selection on tables the size of mini-MIAS, of a clinic's embeddings and of 100,000
regions.
"""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from benchmarks.harness import Benchmark
from mammoview.selection.methods import SELECTION_METHODS, select
from tests.selection.tables import generate_dense_table


def select_with_scikit_learn(values, labels):
    """Select 35 features by scikit-learn's sequential forward selection."""
    from sklearn.feature_selection import SequentialFeatureSelector
    from sklearn.neighbors import KNeighborsClassifier

    selector = SequentialFeatureSelector(KNeighborsClassifier(15), n_features_to_select=35, cv=5)
    return selector.fit(values, labels)


def select_with_mrmr_package(values, labels):
    """Select 35 features with the mrmr-selection package."""
    import pandas
    from mrmr import mrmr_classif

    return mrmr_classif(pandas.DataFrame(values), pandas.Series(labels), K=35, n_jobs=1, show_progress=False)


def create_benchmarks(data: Path | None, temp_directory: Path) -> Iterator[Benchmark]:
    """Yield SFS and mRMR against their peers, then every method at each table size."""
    values, findings, patients = generate_dense_table(322, 122, seed=8)
    abnormal = findings > 0
    yield Benchmark(
        "SFS to 35 of 122 features",
        partial(select, "sfs", values, abnormal, patients),
        partial(select_with_scikit_learn, values, abnormal),
        "scikit-learn",
        min_ratio=20,
        repeats=5,
        peer_repeats=1,
        single_threaded=True,
    )
    installed = find_spec("mrmr") is not None
    yield Benchmark(
        "mRMR to 35 of 122 features",
        partial(select, "mrmr", values, abnormal, patients),
        partial(select_with_mrmr_package, values, abnormal) if installed else None,
        "mrmr-selection" if installed else "mrmr-selection (not installed)",
        min_ratio=10 if installed else None,
        peer_repeats=3,
        single_threaded=True,
    )
    for rows, columns in ((322, 524), (1200, 2304), (100_000, 122)):
        table = generate_dense_table(rows, columns, seed=8)
        for name in SELECTION_METHODS:
            if name != "none":
                yield Benchmark(f"{name} on {rows:,} x {columns:,}", partial(select, name, *table), repeats=2)
