"""Tables whose useful, redundant and noise columns are known."""

from typing import NamedTuple

import numpy as np

USEFUL = (3, 11, 17)
COPIES = (5, 12, 25)
"""Near copies of the useful columns, in the same order."""


class Table(NamedTuple):
    values: np.ndarray
    labels: np.ndarray
    patients: np.ndarray


def generate_planted_table(rows=300, columns=30, *, classes=2, seed=0):
    """Return a table with two rows per patient, independent useful columns, their copies and noise."""
    random = np.random.default_rng(seed)
    labels = random.integers(classes, size=rows // 2).repeat(2)
    values = random.normal(size=(rows, columns))
    for index, (useful, copy) in enumerate(zip(USEFUL, COPIES, strict=True)):
        values[:, useful] += 1.3 * (labels == 1) if classes == 2 else 2.5 * (labels == index)
        values[:, copy] = values[:, useful] + 0.05 * random.normal(size=rows)
    return Table(values, labels, np.arange(rows) // 2)


def generate_dense_table(rows, columns, *, seed=0):
    """Return an embedding-like table whose columns mix 60 latent factors. Some classes are rare."""
    random = np.random.default_rng(seed)
    labels = random.choice(7, rows, p=[0.6, 0.1, 0.1, 0.09, 0.06, 0.035, 0.015])
    factors = random.normal(size=(rows, 60)) + 0.3 * random.normal(size=(7, 60))[labels]
    mixing = random.normal(size=(60, columns)) / np.sqrt(np.arange(1, 61))[:, None]
    values = factors @ mixing + random.normal(size=(rows, columns))
    return Table(
        ((values - values.mean(axis=0)) / values.std(axis=0)).astype("f4"), labels, np.arange(rows) // 2
    )
