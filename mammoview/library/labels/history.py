"""The version history of a case's labels."""

import datetime
from collections.abc import Callable
from dataclasses import replace

from mammoview.store.provenance import CaseLabels, CaseProvenance, ChangeKind, LabelVersion
from mammoview.values.cases import Case, Diagnosis


def get_case_labels(case: Case, provenance: CaseProvenance) -> CaseLabels:
    """Return the editable labels of `case`, with the names of its manually edited fields."""
    return CaseLabels(case.diagnosis, case.title, provenance.edited_fields)


def relabel_case(
    case: Case, provenance: CaseProvenance, labels: CaseLabels, change: ChangeKind
) -> tuple[Case, CaseProvenance]:
    """Return the case with `labels`, and its provenance with the old labels appended if they differ."""
    history = provenance.history
    if (labels.diagnosis, labels.title) != (case.diagnosis, case.title):
        now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        history += (LabelVersion(get_case_labels(case, provenance), now, change),)
    case = replace(case, diagnosis=labels.diagnosis, title=labels.title)
    return case, replace(provenance, edited_fields=labels.edited_fields, history=history)


def map_all_diagnoses(
    case: Case, provenance: CaseProvenance, transform: Callable[[Diagnosis], Diagnosis]
) -> tuple[Case, CaseProvenance]:
    """Apply `transform` to a case's current diagnosis, its source diagnosis and its history."""
    history = tuple(
        replace(version, labels=replace(version.labels, diagnosis=transform(version.labels.diagnosis)))
        for version in provenance.history
    )
    provenance = replace(
        provenance,
        history=history,
        source_diagnosis=provenance.source_diagnosis and transform(provenance.source_diagnosis),
    )
    return replace(case, diagnosis=transform(case.diagnosis)), provenance
