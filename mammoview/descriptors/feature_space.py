"""The space in which cases are compared: selected feature columns, optionally standardized."""

from dataclasses import dataclass

import numpy as np

from mammoview.values import Array


@dataclass(frozen=True, eq=False)
class FeatureSpace:
    """A column selection with optional z-score parameters for those columns."""

    columns: Array
    mean: Array | None = None
    std: Array | None = None
    """`mean` and `std` are both None if values are compared unscaled."""

    @classmethod
    def fit_standardization(cls, values: Array, columns: Array) -> FeatureSpace:
        """Fit z-scores to `columns` of `values`, of shape (rows, features).

        A constant column gets an infinite `std`, so that it does not contribute to distances.
        """
        mean = values[:, columns].mean(axis=0, dtype=np.float64)
        std = values[:, columns].std(axis=0, dtype=np.float64)
        std[std <= 1e-9 + 1e-6 * np.abs(mean)] = np.inf
        return cls(columns, mean.astype(np.float32), std.astype(np.float32))

    def transform_values(self, values: Array) -> Array:
        """Map `values` of shape (rows, features) to points of shape (rows, len(columns))."""
        selected = (
            values if np.array_equal(self.columns, np.arange(values.shape[1])) else values[:, self.columns]
        )
        return selected if self.mean is None else (selected - self.mean) / self.std
