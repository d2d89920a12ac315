"""Review and removal of stored file names and non-clinical columns, for cases with `needs_privacy_review`."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from mammoview.deidentification.scrubbing import TextScrubber
from mammoview.errors import LibraryError
from mammoview.library import privacy
from mammoview.library.labels import history
from mammoview.sources.tables import personal_columns
from mammoview.sources.tables.columns import CASE_COLUMNS, is_clinical_heading, tokenize_heading
from mammoview.store import CaseProvenance, CaseRecord, LibrarySnapshot, LibraryWriter
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Case, Diagnosis

_DESCRIPTOR_COLUMNS = (
    "birads",
    "histology",
    "mass_shape",
    "mass_margin",
    "calcification_morphology",
    "calcification_distribution",
)
_KNOWN_HEADINGS = {
    " ".join(tokenize_heading(heading))
    for column in _DESCRIPTOR_COLUMNS
    for heading in (column, *CASE_COLUMNS[column])
}
_BATCH_SIZE = 512


@dataclass(frozen=True)
class StoredColumn:
    """A non-clinical column, with the number of cases that have it and an example value."""

    heading: str
    case_count: int
    example: str


@dataclass(frozen=True)
class PrivacyReview:
    """What a removal would delete. It contains patient data, so it may be displayed but not logged."""

    names: tuple[str, ...] = ()
    """Case names that are file names."""
    columns: tuple[StoredColumn, ...] = ()
    note_count: int = 0
    """The number of cases whose note or clinical columns contain an identifier."""

    def __bool__(self) -> bool:
        return bool(self.names or self.columns or self.note_count)


def is_review_due(store: LibrarySnapshot) -> bool:
    """Return whether any case has `needs_privacy_review`, which `remove_identifiers` clears."""
    return any(store.get_provenance(case.digest).needs_privacy_review for case in store.cases)


def review_identifiers(store: LibrarySnapshot, keep_columns: Collection[str] = ()) -> PrivacyReview:
    """Return what `remove_identifiers` would remove, without changing the library."""
    cases = [case for case in store.cases if store.get_provenance(case.digest).needs_privacy_review]
    counts: Counter[str] = Counter()
    examples: dict[str, str] = {}
    note_count = 0
    for case in cases:
        unretained = dict(_iter_unretained_details(case.diagnosis, keep_columns))
        counts.update(unretained.keys())
        examples = unretained | examples
        retained = _drop_unretained_details(case.diagnosis, keep_columns)
        note_count += _build_scrubber(case, keep_columns).scrub_diagnosis(retained) != retained
    names = tuple(case.name for case in cases if not _has_anonymous_name(case))
    return PrivacyReview(
        names,
        tuple(StoredColumn(heading, count, examples[heading]) for heading, count in counts.most_common()),
        note_count,
    )


def remove_identifiers(
    path: Path,
    *,
    keep_columns: Collection[str] = (),
    names_as_titles: bool = False,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Irreversibly remove file names and non-clinical columns, also from notes and label history.

    Columns in `keep_columns` are retained. A case can still be found by its file name, through a keyed hash.
    """
    with LibraryWriter.open(path) as writer:
        if writer.errors:
            raise LibraryError(
                f"Nothing was removed, since a damaged file would still contain it: {writer.errors[0]}."
            )
        unreviewed = [
            (case, provenance) for case, provenance in writer.list_cases() if provenance.needs_privacy_review
        ]
        if unreviewed:
            writer.delete_derived_files()
        for start in range(0, len(unreviewed), _BATCH_SIZE):
            progress("Removing names and columns", start, len(unreviewed))
            batch = unreviewed[start : start + _BATCH_SIZE]
            writer.write_records(
                [
                    _deidentify_case(*pair, keep_columns, names_as_titles, writer.compute_pseudonym)
                    for pair in batch
                ]
            )


def _deidentify_case(
    case: Case,
    provenance: CaseProvenance,
    retained_columns: Collection[str],
    names_as_titles: bool,
    keyed_hash: privacy.KeyedHash,
) -> CaseRecord:
    scrubber, identifiers = (
        _build_scrubber(case, retained_columns),
        _extract_personal_values(case, retained_columns).identifiers,
    )
    case, provenance = history.map_all_diagnoses(
        case,
        provenance,
        lambda diagnosis: scrubber.scrub_diagnosis(_drop_unretained_details(diagnosis, retained_columns)),
    )
    identifiers = tuple(
        sorted({*provenance.identifier_hashes, *privacy.hash_identifiers(identifiers, keyed_hash)})
    )
    provenance = replace(provenance, identifier_hashes=identifiers, needs_privacy_review=False)
    if not _has_anonymous_name(case):
        names = {*provenance.file_name_hashes, privacy.hash_file_name(case.name, keyed_hash)}
        provenance = replace(provenance, file_name_hashes=tuple(sorted(names)))
        title = case.title or (case.name if names_as_titles else "")
        case = replace(
            case, name=privacy.build_anonymous_name(case.digest, case.side, case.view), title=title
        )
    if scrubber.has_identifiers(case.source):
        case = replace(case, source=privacy.LOCAL_SOURCE_NAME)
    return CaseRecord(case, provenance=provenance)


def _has_anonymous_name(case: Case) -> bool:
    return case.name.startswith(privacy.build_anonymous_name(case.digest, None, None))


def _is_retained_column(heading: str, retained_columns: Collection[str]) -> bool:
    return (
        heading in retained_columns
        or is_clinical_heading(heading)
        or " ".join(tokenize_heading(heading)) in _KNOWN_HEADINGS
    )


def _iter_unretained_details(
    diagnosis: Diagnosis, retained_columns: Collection[str]
) -> Iterator[tuple[str, str]]:
    for details in (diagnosis.details, *(lesion.details for lesion in diagnosis.lesions)):
        yield from (
            (heading, text)
            for heading, text in details.items()
            if not _is_retained_column(heading, retained_columns)
        )


def _drop_unretained_details(diagnosis: Diagnosis, retained_columns: Collection[str]) -> Diagnosis:
    def filter_details(details: Mapping[str, str]) -> dict[str, str]:
        return {
            heading: text
            for heading, text in details.items()
            if _is_retained_column(heading, retained_columns)
        }

    lesions = tuple(replace(lesion, details=filter_details(lesion.details)) for lesion in diagnosis.lesions)
    return replace(diagnosis, lesions=lesions, details=filter_details(diagnosis.details))


def _extract_personal_values(
    case: Case, retained_columns: Collection[str]
) -> personal_columns.PersonalValues:
    """Return the values of the removed columns, classified by heading as names, birth dates or ids."""
    names, birth_dates, identifiers = [], [], []
    for heading, text in _iter_unretained_details(case.diagnosis, retained_columns):
        normalized_heading = " ".join(tokenize_heading(heading))
        if personal_columns.BIRTH_HEADING_PATTERN.search(normalized_heading):
            birth_dates.append(text)
        elif personal_columns.NAME_HEADING_PATTERN.search(
            normalized_heading
        ) and not personal_columns.NON_PERSON_HEADING_PATTERN.search(normalized_heading):
            names.append(text)
        elif personal_columns.ID_HEADING_PATTERN.search(
            normalized_heading
        ) or personal_columns.LONG_NUMBER_PATTERN.search(text):
            identifiers.append(text)
    return personal_columns.PersonalValues(tuple(names), tuple(birth_dates), tuple(identifiers))


def _build_scrubber(case: Case, retained_columns: Collection[str]) -> TextScrubber:
    personal = _extract_personal_values(case, retained_columns)
    return TextScrubber(
        (*personal.identifiers, *privacy.file_name_to_identifiers(case.name)),
        personal.names,
        personal.birth_dates,
    )
