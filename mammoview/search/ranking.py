"""Lazy ranking of rows by Euclidean distance."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from itertools import islice

import numpy as np

from mammoview.values import Array

_INITIAL_BATCH_SIZE, _BATCH_GROWTH_FACTOR = 128, 8


class DistanceRanker:
    """Exact nearest-neighbor ranking that sorts only as many rows as the caller consumes."""

    def __init__(self, points: Array) -> None:
        """`points` has shape (rows, dimensions)."""
        self.points = points
        self._half_squared_norms = np.einsum("ij,ij->i", points, points) / 2

    def bind_query(self, point: Array) -> Callable[[Array], Iterator[tuple[float, int]]]:
        """Return a function that ranks row indices by distance to `point`, of shape (dimensions,).

        The function yields (distance, row index) pairs, nearest first.
        """
        sort_keys = self._half_squared_norms - self.points @ point

        def rank_rows(rows: Array) -> Iterator[tuple[float, int]]:
            batch_size = _INITIAL_BATCH_SIZE
            while len(rows):
                row_keys = sort_keys[rows]
                in_batch = (
                    row_keys <= np.partition(row_keys, batch_size)[batch_size]
                    if len(rows) > batch_size
                    else np.ones(len(row_keys), bool)
                )
                # The dot-product expansion is imprecise for near points, so recompute the batch.
                distances = np.linalg.norm(self.points[batch := rows[in_batch]] - point, axis=1)
                yield from sorted(zip(distances.tolist(), batch.tolist(), strict=True))
                rows, batch_size = (
                    rows[~in_batch],
                    batch_size * _BATCH_GROWTH_FACTOR if in_batch.any() else len(rows),
                )

        return rank_rows


def take_distinct[Item](
    items: Iterable[Item], get_keys: Callable[[Item], Iterable[Hashable]], max_count: int
) -> list[Item]:
    """Return the first `max_count` items that share no key with an item already taken."""
    seen_keys: set[Hashable] = set()

    def is_new(item: Item) -> bool:
        keys = set(get_keys(item))
        if is_distinct := seen_keys.isdisjoint(keys):
            seen_keys.update(keys)
        return is_distinct

    return list(islice(filter(is_new, items), max_count))
