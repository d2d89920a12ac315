"""Patient-level folds, which keep a query's patient out of everything that is fitted for the query."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mammoview.values import Array, Mask
from mammoview.values.cases import Case

FOLD_COUNT = 5
MAX_TRAINING_IMAGES = 1500
"""A larger library is fitted on a sample of its patients."""

HeldOutFolds = frozenset[int]
"""Indices of the folds that are excluded from a fit."""
NO_HELD_OUT_FOLDS: HeldOutFolds = frozenset()


@dataclass(frozen=True, eq=False)
class PatientFolds:
    """The assignment of cases to folds. Each array has one entry per case."""

    fold_indices: Array
    sample_mask: Mask
    """Whether the case is in the training sample."""

    @classmethod
    def from_cases(cls, cases: Sequence[Case], patients: Array) -> PatientFolds:
        """Assign patients to folds round-robin, in order of pixel digest.

        The assignment therefore depends on neither labels nor case order. `patients` has each case's patient
        index.
        """
        by_digest = sorted(range(len(cases)), key=lambda case: cases[case].digest)
        ordered_patients = np.array(list(dict.fromkeys(patients[by_digest].tolist())), int)
        patient_ranks = np.zeros(patients.max(initial=0) + 1, int)
        patient_ranks[ordered_patients] = np.arange(len(ordered_patients))
        sampled_patient_count = np.count_nonzero(
            np.cumsum(np.bincount(patients)[ordered_patients]) <= MAX_TRAINING_IMAGES
        )
        return cls(
            patient_ranks[patients] % FOLD_COUNT, patient_ranks[patients] < max(sampled_patient_count, 1)
        )

    def get_training_mask(self, held_out_folds: HeldOutFolds) -> Mask:
        """Return a mask of the sampled cases outside `held_out_folds`."""
        return self.sample_mask & ~np.isin(self.fold_indices, list(held_out_folds))

    def get_folds_containing(self, cases: Array) -> HeldOutFolds:
        """Return the folds to hold out so that a fit excludes the case indices `cases`."""
        return frozenset(self.fold_indices[cases[self.sample_mask[cases]]].tolist())
