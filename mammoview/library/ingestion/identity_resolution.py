"""Assignment of a patient pseudonym and an exam id to each incoming image."""

from collections.abc import Iterable
from dataclasses import replace

from mammoview.deidentification.dates import is_date
from mammoview.library import privacy
from mammoview.library.analysis import AnalyzedImage
from mammoview.library.patients.patient_index import derive_identity_from_case
from mammoview.store import CaseProvenance
from mammoview.store.case_serialization import is_pseudonym
from mammoview.store.provenance import HashedIdentity
from mammoview.values.cases import Case, SourceEntry
from mammoview.values.image import ImageHeader
from mammoview.values.patients import is_placeholder, list_id_spellings, normalize_id


class IdentityResolver:
    """Resolver of pseudonyms that are consistent with stored cases and earlier images of a build."""

    def __init__(self, keyed_hash: privacy.KeyedHash, stored: Iterable[tuple[Case, CaseProvenance]]) -> None:
        self._keyed_hash = keyed_hash
        # A renamed table is a new namespace, until a reimported image links it to a stored patient.
        self._pseudonym_by_source_id: dict[tuple[str, str], str] = {}
        self._id_hashes: set[str] = set()
        for case, provenance in stored:
            self._register_patient(case.patient, provenance.identity)

    def build_deidentified_case(
        self, entry: SourceEntry, image: AnalyzedImage, old: tuple[Case, CaseProvenance] | None
    ) -> tuple[Case, CaseProvenance]:
        """Return the case and provenance of an image, with identifiers removed or hashed.

        `old` is the stored case with the same digest, whose identity is merged in. Public cases keep their
        ids.
        """
        header = image.header
        case = Case(image.digest, entry.name, "", entry.source, image.diagnosis, header.side, header.view)
        case = replace(
            case,
            synthetic=header.synthetic,
            title=entry.title,
            scale=image.spacing_source,
            mirrored=header.mirrored,
            extent=header.extent,
        )
        if entry.public:
            candidate_ids = (entry.patient_id, header.patient_id)
            patient = next((item for item in candidate_ids if item and not is_placeholder(item)), entry.name)
            exam = " ".join(filter(None, (patient, _get_exam_id(entry, header))))
            return replace(case, patient=patient, exam=exam), CaseProvenance()

        identity = privacy.build_hashed_identity(self._respell_patient_id(entry), header, self._keyed_hash)
        patient = self._resolve_pseudonym(entry, image, identity)
        if old:
            patient, identity = self._merge_identities(entry, header, patient, identity, *old)
        self._register_patient(patient, identity)
        previous_ids = {
            item.value for item in identity.source_ids if item.value != identity.source_ids[0].value
        }
        ids = previous_ids | {item.value for item in identity.header_identity.ids}
        is_unidentified = patient == privacy.get_image_pseudonym(image.digest, self._keyed_hash)
        scrubber = privacy.create_entry_scrubber(entry, header)
        case = replace(
            case,
            name=privacy.build_anonymous_name(image.digest, header.side, header.view),
            patient=patient,
            patient_aliases=tuple(sorted(ids - {patient})),
            source=privacy.LOCAL_SOURCE_NAME if scrubber.has_identifiers(entry.source) else entry.source,
            diagnosis=scrubber.scrub_diagnosis(image.diagnosis),
            title=scrubber.scrub_text(entry.title),
            exam="" if is_unidentified else self._keyed_hash(f"exam {patient} {_get_exam_id(entry, header)}"),
        )
        return case, CaseProvenance(
            file_name_hashes=(privacy.hash_file_name(entry.name, self._keyed_hash),),
            identifier_hashes=privacy.hash_identifiers(
                privacy.collect_identifiers(entry, header), self._keyed_hash
            ),
            identity=identity,
        )

    def _respell_patient_id(self, entry: SourceEntry) -> SourceEntry:
        """Return `entry` with its id in the spelling whose hash the library holds, or else normalized."""
        if not entry.patient_id:
            return entry
        patient_id = normalize_id(entry.patient_id)
        stored_spellings = (
            spelling
            for spelling in list_id_spellings(patient_id)
            if self._keyed_hash(spelling) in self._id_hashes
        )
        return replace(entry, patient_id=next(stored_spellings, patient_id))

    def _resolve_pseudonym(self, entry: SourceEntry, image: AnalyzedImage, identity: HashedIdentity) -> str:
        for value, namespace, *_ in identity.source_ids:
            pseudonym = self._keyed_hash(f"patient {namespace} {value}") if namespace else value
            return self._pseudonym_by_source_id.get((value, namespace), pseudonym)
        for value, issuer in identity.header_identity.ids:
            return self._keyed_hash(f"patient {issuer} {value}") if issuer else value
        if entry.exam_id and not is_date(entry.exam_id):  # Many patients share a date.
            return self._keyed_hash(f"exam {entry.source} {entry.exam_id}")
        return identity.header_identity.study_uid or privacy.get_image_pseudonym(
            image.digest, self._keyed_hash
        )

    def _merge_identities(
        self,
        entry: SourceEntry,
        header: ImageHeader,
        patient: str,
        new: HashedIdentity,
        case: Case,
        provenance: CaseProvenance,
    ) -> tuple[str, HashedIdentity]:
        """Return the pseudonym and identity of a reimported image.

        The latest id from a table or a user takes precedence. Earlier ids are retained for patient exclusion.
        """
        is_unidentified = case.patient == privacy.get_image_pseudonym(case.digest, self._keyed_hash)
        old = provenance.identity or (
            HashedIdentity() if is_unidentified else derive_identity_from_case(case, self._keyed_hash)
        )
        if header.patient_id == case.patient and not new.source_ids:  # A copy from this library.
            return case.patient, old
        if provenance.identity is None:
            new_id_hashes = {item.value for item in new.source_ids} | {
                item.value for item in new.header_identity.ids
            }
            ids = tuple(item for item in old.header_identity.ids if item.value not in new_id_hashes)
            old = HashedIdentity(
                replace(old.header_identity, ids=ids),
                tuple(source_id for source_id in old.source_ids if source_id.value not in new_id_hashes),
            )
        is_correction = entry.source == case.source != privacy.LOCAL_SOURCE_NAME
        new_source_hashes = {item.value for item in new.source_ids}
        previous_ids = [
            item
            for item in old.source_ids
            if not (is_correction and new_source_hashes) or item.value in new_source_hashes
        ]
        header_identity = new.header_identity if new.header_identity.index_keys else old.header_identity
        header_identity = replace(
            header_identity, ids=tuple(dict.fromkeys((*new.header_identity.ids, *old.header_identity.ids)))
        )
        identity = HashedIdentity(header_identity, tuple(dict.fromkeys((*new.source_ids, *previous_ids))))
        if new.source_ids:
            keeps_pseudonym = any(item.value in new_source_hashes for item in old.source_ids[:1])
        else:
            keeps_pseudonym = bool(
                old.source_ids or old.header_identity.ids or not new.header_identity.index_keys
            )
        return case.patient if keeps_pseudonym or not is_pseudonym(case.patient) else patient, identity

    def _register_patient(self, patient: str, identity: HashedIdentity | None) -> None:
        for source_id in identity.source_ids if identity else ():
            if identity and source_id.value == identity.source_ids[0].value:
                self._pseudonym_by_source_id[source_id.value, source_id.namespace] = patient
                self._id_hashes.add(source_id.value)


def _get_exam_id(entry: SourceEntry, header: ImageHeader) -> str:
    """Return the table's exam id, else the study UID, else the study date, else ""."""
    return entry.exam_id or header.study_uid or (header.study_date.isoformat() if header.study_date else "")
