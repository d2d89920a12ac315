"""Removal of patient identifiers from the text of an export without patient details."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from mammoview.deidentification.scrubbing import TextScrubber
from mammoview.export.deidentification import is_clinical_text
from mammoview.library import privacy
from mammoview.session.libraries.library_set import LibrarySet
from mammoview.session.session import Session
from mammoview.values.cases import Diagnosis
from mammoview.values.image import ImageHeader
from mammoview.values.search import Match


@dataclass(frozen=True)
class ExportScrubber:
    """Removes the identifiers of each patient whom an export shows."""

    library_set: LibrarySet | None
    scrubbers: tuple[TextScrubber, ...] = ()

    @classmethod
    def from_session(cls, session: Session) -> ExportScrubber:
        """Return a scrubber for the patient of the open study and its prior."""
        open_images = (*session.worklist.current_images, *session.worklist.prior_images)
        digests = {
            open_image.working_image.digest if open_image.working_image else open_image.mammogram.digest
            for open_image in open_images
        }
        headers = (open_image.mammogram.header for open_image in open_images)
        scrubber = cls(session.library_manager.library_set).with_headers(
            headers, session.search.options.patient_ids
        )
        return scrubber.with_cases(digests)

    def with_headers(self, headers: Iterable[ImageHeader], patient_ids: Iterable[str] = ()) -> ExportScrubber:
        """Return a scrubber that also removes `patient_ids` and the identifiers in `headers`."""
        added = (TextScrubber(patient_ids), *map(privacy.create_header_scrubber, headers))
        return replace(self, scrubbers=self.scrubbers + added)

    def with_cases(self, digests: Iterable[str | None]) -> ExportScrubber:
        """Return a scrubber that also removes the identifiers that the libraries store for these images."""
        stores = (
            [library.store for library in self.library_set.libraries.values()] if self.library_set else []
        )
        added = tuple(
            privacy.create_case_scrubber(
                case,
                store.get_provenance(digest),
                store.compute_pseudonym,
                may_be_name=lambda word: not is_clinical_text(word),
            )
            for digest in filter(None, digests)
            for store in stores
            if (case := store.find_case(digest))
        )
        return replace(self, scrubbers=self.scrubbers + added)

    def scrub_text(self, text: str) -> str:
        """Return `text` with every known identifier redacted."""
        for scrubber in self.scrubbers:
            text = scrubber.scrub_text(text)
        return text

    def scrub_match(self, match: Match) -> Match:
        """Return `match` with these patients' identifiers, and its own patient's, removed from its labels."""
        scrubber = self.with_cases([match.case.digest])
        diagnosis, lesions = match.case.diagnosis, Diagnosis((match.lesion,) if match.lesion else ())
        for patient_scrubber in scrubber.scrubbers:
            diagnosis, lesions = (
                patient_scrubber.scrub_diagnosis(diagnosis),
                patient_scrubber.scrub_diagnosis(lesions),
            )
        return replace(
            match,
            case=replace(match.case, diagnosis=diagnosis),
            finding=match.finding and scrubber.scrub_text(match.finding),
            lesion=next(iter(lesions.lesions), None),
        )
