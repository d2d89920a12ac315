"""The rows that a search ranks: whole images, annotated lesions and automatic candidates."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from enum import IntEnum

import numpy as np

from mammoview.store import CaseSequence
from mammoview.values import Array
from mammoview.values.cases import Case, Lesion, Pathology
from mammoview.values.search import SelectionLabel


class RowKind(IntEnum):
    """What a row represents. The values are stored in the row cache."""

    IMAGE = 0
    LESION = 1
    CANDIDATE = 2


@dataclass(frozen=True, eq=False)
class FeatureRows:
    """Feature vectors and their origins, as parallel arrays with one entry per row."""

    cases: Array
    """Indices into the library's cases."""
    kinds: Array
    lesions: Array
    """For a LESION row, the index into its case's lesions."""
    circles: Array
    """Shape (rows, 3): x, y and radius on the working grid. Zero for an IMAGE row."""
    values: Array

    @classmethod
    def from_image_features(cls, cases: Array, values: Array) -> FeatureRows:
        """Return IMAGE rows for the case indices `cases` and `values` of shape (rows, features)."""
        kinds, lesions = np.full(len(cases), RowKind.IMAGE, np.int8), np.zeros(len(cases), np.int32)
        return cls(np.asarray(cases, np.int32), kinds, lesions, np.zeros((len(cases), 3), np.float32), values)

    @classmethod
    def create_empty(cls) -> FeatureRows:
        """Return an instance with no rows."""
        return cls.from_image_features(np.zeros(0), np.zeros((0, 0), np.float32))

    @classmethod
    def concatenate_rows(cls, batches: Sequence[FeatureRows]) -> FeatureRows:
        """Return the rows of all `batches`, in order."""
        batches = [batch for batch in batches if len(batch)]
        if len(batches) < 2:
            return batches[0] if batches else cls.create_empty()
        return cls(
            *(np.concatenate([getattr(batch, field.name) for batch in batches]) for field in fields(cls))
        )

    def __len__(self) -> int:
        return len(self.cases)

    def select_subset(self, selector: Array) -> FeatureRows:
        """Return the rows that `selector`, a boolean mask or an index array, selects."""
        return FeatureRows(*(getattr(self, field.name)[selector] for field in fields(self)))

    def iter_items(
        self, cases: Sequence[Case], selector: Array | slice = slice(None)
    ) -> Iterator[SearchItem]:
        """Yield the `SearchItem` of each row that `selector` selects."""
        columns = (column[selector].tolist() for column in (self.cases, self.kinds, self.lesions))
        return (SearchItem(cases[case], kind, lesion) for case, kind, lesion in zip(*columns, strict=True))

    def get_labels(self, cases: CaseSequence, label: SelectionLabel) -> Array:
        """Return each row's class under `label`, or "" if unknown."""
        return self.map_by_label_group(cases, lambda item: item.get_label(label), str)

    def map_by_label_group(
        self, cases: CaseSequence, function: Callable[[SearchItem], object], dtype: type
    ) -> Array:
        """Return `function` of each row's item, evaluated once per group of identically labelled rows.

        `function` must depend only on the labels that define `CaseSequence.label_group_indices`.
        """
        grouped = replace(self, cases=cases.label_group_indices[self.cases])
        keys = (grouped.cases * len(RowKind) + self.kinds) * (self.lesions.max(initial=0) + 1) + self.lesions
        _, first_rows, inverse = np.unique(keys, return_index=True, return_inverse=True)
        return np.array([function(item) for item in grouped.iter_items(cases, first_rows)], dtype)[inverse]


@dataclass(slots=True)
class SearchItem:
    """The image, lesion or candidate that one row represents."""

    case: Case
    kind: RowKind
    lesion_index: int = 0

    @property
    def lesion(self) -> Lesion | None:
        """The lesion whose labels apply. Always None for a candidate."""
        if self.kind == RowKind.LESION:
            return self.case.diagnosis.lesions[self.lesion_index]
        return self.case.diagnosis.index_lesion if self.kind == RowKind.IMAGE else None

    @property
    def pathology(self) -> Pathology | None:
        return (
            lesion.pathology if (lesion := self.lesion) else "normal" if self.case.diagnosis.normal else None
        )

    @property
    def finding(self) -> str | None:
        return lesion.finding if (lesion := self.lesion) else "normal" if self.case.diagnosis.normal else None

    @property
    def deduplication_keys(self) -> list[object]:
        """Keys that limit a gallery to one match per image, and one per finding across views."""
        if self.kind == RowKind.LESION:
            return [self.case.digest, self.case.get_finding_key(self.lesion_index)]
        return [self.case.digest]

    def get_label(self, label: SelectionLabel) -> str:
        """Return the item's class under `label`, or "" if unknown."""
        if label == "density":
            # A crop does not show its breast's density.
            return (self.case.extent == "image" and self.case.diagnosis.density) or ""
        if label == "abnormal":
            return "abnormal" if self.lesion else "normal" if self.case.diagnosis.normal else ""
        return (self.finding if label == "finding" else self.pathology) or ""
