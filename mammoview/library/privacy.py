"""De-identification of library cases: anonymous names, keyed hashes of identifiers, and text scrubbers.

Scrubbers know only what the image header and the table state, so other names in a note are not detected.
"""

import datetime
import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from mammoview.deidentification.hashed_identifiers import find_ids, find_name_words
from mammoview.deidentification.scrubbing import TextScrubber
from mammoview.store.provenance import CaseProvenance, HashedIdentity, SourcePatientId
from mammoview.values.cases import Case, SourceEntry
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, is_placeholder

LOCAL_SOURCE_NAME = "Own cases"

KeyedHash = Callable[[str], str]

# An id with fewer digits is treated as a sequence number, which is not unique across hospitals.
_MIN_UNIQUE_ID_DIGITS = 5
_MIN_UNIQUE_ID_LENGTH = 12
_MIN_PATIENT_AGE_YEARS = 18


def build_anonymous_name(digest: str, side: str | None, view: str | None) -> str:
    """Return a case name without patient data, such as "case-1a2b3c4d-LCC"."""
    return "-".join(filter(None, ["case", digest[:8], (side or "") + (view or "")]))


def hash_file_name(name: str, keyed_hash: KeyedHash) -> str:
    """Return the keyed hash under which a source file name is stored."""
    return keyed_hash(f"file {name}")


def hash_identifiers(identifiers: Iterable[str], keyed_hash: KeyedHash) -> tuple[str, ...]:
    """Return the sorted, distinct keyed hashes of `identifiers`, ignoring placeholders."""
    return tuple(
        sorted({keyed_hash(identifier) for identifier in identifiers if not is_placeholder(identifier)})
    )


def get_image_pseudonym(digest: str, keyed_hash: KeyedHash) -> str:
    """Return the pseudonym for an image without a patient id, which counts as a separate patient."""
    return keyed_hash(f"film {digest}")


def hash_source_patient_id(
    patient_id: str, keyed_hash: KeyedHash, *, issuer: str = "", table: str = ""
) -> SourcePatientId:
    """Return the hashed form of a patient id from a table or a user.

    Its namespace is `issuer` if given, else `table` for a short sequence number, else global.
    """
    text = patient_id.strip().casefold()
    digits = re.sub(r"\D", "", text).lstrip("0")
    is_unique = len(digits) >= _MIN_UNIQUE_ID_DIGITS or len(text) >= _MIN_UNIQUE_ID_LENGTH
    namespace = f"issuer {issuer}" if issuer else "" if is_unique or not table else f"table {table}"
    value = keyed_hash(text)
    spelling = value if is_unique or not text.startswith("0") else keyed_hash(f"spelt {text}")
    return SourcePatientId(value, namespace and keyed_hash(namespace), spelling, bool(issuer))


def build_hashed_identity(entry: SourceEntry, header: ImageHeader, keyed_hash: KeyedHash) -> HashedIdentity:
    """Return the hashed patient identity that `header` and the table row `entry` state."""
    header_identity = PatientIdentity.from_header(header).to_hashed(keyed_hash)
    if not entry.patient_id or is_placeholder(entry.patient_id):
        return HashedIdentity(header_identity)
    namespace = entry.id_namespace
    if namespace and not Path(namespace).is_absolute():
        source_id = hash_source_patient_id(entry.patient_id, keyed_hash, issuer=namespace)
    else:
        table = namespace or ("" if entry.source == LOCAL_SOURCE_NAME else entry.source)
        source_id = hash_source_patient_id(entry.patient_id, keyed_hash, table=table)
    # Drop a header id that repeats the table's, or it would match outside the table's namespace.
    header_ids = tuple(header_id for header_id in header_identity.ids if header_id != (source_id.value, None))
    return HashedIdentity(replace(header_identity, ids=header_ids), (source_id,))


def collect_identifiers(entry: SourceEntry, header: ImageHeader) -> list[str]:
    """Return the identifiers other than patient ids, such as accession numbers."""
    return list(filter(None, (header.accession_number, *entry.identifiers)))


def file_name_to_identifiers(file_name: str) -> list[str]:
    """Return `[file_name]` if it contains a number, else `[]`: plain words may be a diagnosis."""
    return [file_name] if re.search(r"\d{3}", file_name) and len(file_name) > 5 else []


def create_header_scrubber(header: ImageHeader) -> TextScrubber:
    """Return a scrubber for the patient identifiers in an image's header and file name."""
    return _create_scrubber(header, file_name_to_identifiers(header.name))


def create_entry_scrubber(entry: SourceEntry, header: ImageHeader) -> TextScrubber:
    """Return a scrubber for the patient identifiers in a table row, its file name and `header`."""
    identifiers = [entry.patient_id or "", *entry.identifiers, *file_name_to_identifiers(entry.name)]
    return _create_scrubber(header, identifiers, entry.patient_names, entry.birth_dates)


def _create_scrubber(
    header: ImageHeader,
    identifiers: Iterable[str],
    names: Iterable[str] = (),
    birth_dates: Iterable[str] = (),
) -> TextScrubber:
    ids = (
        header.patient_id,
        *header.other_patient_ids,
        header.study_uid,
        header.accession_number,
        *identifiers,
    )
    header_birth_dates = [header.birth_date.isoformat()] if header.birth_date else []
    return TextScrubber(
        filter(None, ids), filter(None, (header.patient_name, *names)), [*header_birth_dates, *birth_dates]
    )


def create_case_scrubber(
    case: Case,
    provenance: CaseProvenance,
    keyed_hash: KeyedHash,
    *,
    may_be_name: Callable[[str], bool] | None = None,
) -> TextScrubber:
    """Return a scrubber for a stored case, of whose patient only keyed hashes are known.

    Name hashes are truncated, and collide with 1 word in 256. Names are therefore removed
    only with `may_be_name`, which excludes words, and never from the text that a library stores.
    """
    identity = provenance.identity or HashedIdentity()
    ids = [source_id.value for source_id in identity.source_ids] + [
        header_id.value for header_id in identity.header_identity.ids
    ]
    id_hashes = {case.patient, *case.patient_aliases, *provenance.identifier_hashes, *ids}
    latest_birth_year = datetime.date.today().year - _MIN_PATIENT_AGE_YEARS

    def is_birth_date(date: datetime.date) -> bool:
        hashed = PatientIdentity(birth_date=date.isoformat()).to_hashed(keyed_hash)
        return date.year <= latest_birth_year and hashed.birth_date == identity.header_identity.birth_date

    def hash_name(name: str) -> frozenset[str]:
        return (
            PatientIdentity.from_header(ImageHeader("", patient_name=name)).to_hashed(keyed_hash).name_words
        )

    def find_identifiers(text: str) -> set[str]:
        return find_ids(text, lambda candidate: keyed_hash(candidate) in id_hashes)

    def find_names(text: str) -> list[str]:
        if not (may_be_name and identity.header_identity.name_words):
            return []
        words = find_name_words(text, hash_name, identity.header_identity.name_words)
        return [" ".join(filter(may_be_name, words))]

    return TextScrubber(is_birth_date=is_birth_date, find_identifiers=find_identifiers, find_names=find_names)
