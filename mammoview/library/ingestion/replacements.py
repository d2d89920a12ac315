"""Detection of cases whose table row now names another image.

A row has no id, so a corrected row is recognised as a new image whose row has the patient and the labels of
a case that the table no longer lists. That is an inference, so the case is never deleted: it loses the
row's labels, which its history keeps.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

from mammoview.library.labels import history, merging
from mammoview.store import CaseProvenance, CaseRecord, schema
from mammoview.values.cases import Case, Diagnosis

StoredCase = tuple[Case, CaseProvenance]


@dataclass(frozen=True)
class NewRow:
    """A table row whose image was not in the library, or was stored under another patient."""

    location: str
    case: Case
    provenance: CaseProvenance
    has_exam_id: bool


def find_replacements(
    unlisted: Collection[StoredCase], new_rows: Iterable[NewRow], listed_count: int
) -> list[tuple[Case, NewRow]]:
    """Return each case of `unlisted` that a row has replaced, with that row.

    `listed_count` is the number of stored cases that the table still lists. Where more cases than rows
    share a patient and labels, some rows were deleted, and none of those cases is returned.
    """
    cases_by_key, rows_by_key = defaultdict(list), defaultdict(list)
    # Without patient ids, a table whose rows are mostly new is another batch and not a correction.
    is_new_batch = len(unlisted) > max(listed_count, 1)
    for case, provenance in unlisted:
        if _get_patient_id(provenance) or (provenance.table_id and not is_new_batch):
            cases_by_key[_build_row_key(provenance)].append((case, provenance))
    for row in new_rows:
        rows_by_key[_build_row_key(row.provenance)].append(row)

    replacements: list[tuple[Case, NewRow]] = []
    for key, rows in rows_by_key.items():
        rows_by_exam = defaultdict(list)
        for row in rows:
            rows_by_exam[row.case.exam if row.has_exam_id else None, row.provenance.table_id].append(row)
        for (exam, table_id), exam_rows in rows_by_exam.items():
            cases = [
                case
                for case, provenance in cases_by_key[key]
                if exam in (None, case.exam) and provenance.table_id in ("", table_id)
            ]
            if len(cases) <= len(exam_rows):
                replacements += zip(cases, exam_rows, strict=False)
    # A table that omits most of its former patients is also a new batch, even if a few recur.
    dropped_count = len(unlisted) - len(replacements)
    return replacements if dropped_count <= listed_count + len(replacements) else []


def withdraw_source_labels(case: Case, provenance: CaseProvenance) -> CaseRecord:
    """Return the case without its exam and its source labels. Manual edits are retained."""
    labels, _ = merging.merge_source_labels(
        history.get_case_labels(case, provenance), provenance.source_diagnosis, Diagnosis(), ""
    )
    provenance = replace(provenance, source_key="", table_id="", source_diagnosis=Diagnosis())
    case, provenance = history.relabel_case(replace(case, exam=""), provenance, labels, "build")
    return CaseRecord(case, provenance=provenance)


def _get_patient_id(provenance: CaseProvenance) -> tuple[str, str] | None:
    """Return the hashes of the id that the table gives the patient, and of its namespace."""
    source_ids = provenance.identity.source_ids if provenance.identity else ()
    return (source_ids[0].value, source_ids[0].namespace) if source_ids else None


def _build_row_key(provenance: CaseProvenance) -> tuple[tuple[str, str] | None, str]:
    """Return what a row states apart from its file. Circles are omitted: they depend on the image's grid."""
    diagnosis = provenance.source_diagnosis or Diagnosis()
    lesions = tuple(replace(lesion, circle=None, finding_id=None) for lesion in diagnosis.lesions)
    labels = replace(diagnosis, lesions=lesions, note="")
    return _get_patient_id(provenance), json.dumps(schema.diagnosis_to_json(labels), sort_keys=True)
