"""Lazy access to a library's cases. Deserializing all of them would dominate the time to open it."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import overload

import numpy as np

from mammoview.store.case_serialization import CaseSummary
from mammoview.store.garbage_collection import pause_garbage_collection
from mammoview.store.shards import Shard
from mammoview.values import Array
from mammoview.values.cases import Case


class CaseSequence(Sequence[Case]):
    """A sequence of cases that are deserialized on first access."""

    def __init__(self, locations: Sequence[tuple[Shard, int]]) -> None:
        """`locations` holds each case's shard and its index in that shard."""
        self._locations = locations

    def __len__(self) -> int:
        return len(self._locations)

    @overload
    def __getitem__(self, index: int) -> Case: ...

    @overload
    def __getitem__(self, index: slice) -> tuple[Case, ...]: ...

    def __getitem__(self, index: int | slice) -> Case | tuple[Case, ...]:
        if isinstance(index, slice):
            return tuple([shard.get_case(i) for shard, i in self._locations[index]])
        shard, i = self._locations[index]
        return shard.get_case(i)

    def __iter__(self) -> Iterator[Case]:
        return iter(self._all_cases)

    def __eq__(self, other: object) -> bool:
        return self._all_cases == tuple(other) if isinstance(other, CaseSequence | tuple) else NotImplemented

    def __repr__(self) -> str:
        return repr(self._all_cases)

    @cached_property
    def summaries(self) -> list[CaseSummary]:
        """The summary of each case, in order."""
        with pause_garbage_collection():
            return [shard.summaries[i] for shard, i in self._locations]

    @cached_property
    def label_group_indices(self) -> Array:
        """(cases,): the index of the first case with the same `CaseSummary.label_key`."""
        first_indices: dict[Hashable, int] = {}
        return np.array(
            [first_indices.setdefault(summary.label_key, i) for i, summary in enumerate(self.summaries)],
            np.intp,
        )

    @cached_property
    def label_representatives(self) -> list[Case]:
        """The first case of each distinct `CaseSummary.label_key`."""
        return [self[index] for index in np.unique(self.label_group_indices).tolist()]

    @cached_property
    def _all_cases(self) -> tuple[Case, ...]:
        with pause_garbage_collection():
            return tuple([shard.cases[i] for shard, i in self._locations])
