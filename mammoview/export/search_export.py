"""The content of an exported search, shared by the page and the CSV table."""

from dataclasses import dataclass, replace
from functools import cached_property

from mammoview.deidentification.scrubbing import REDACTION_MARKER
from mammoview.export.deidentification import is_clinical_text
from mammoview.export.scrubbing import ExportScrubber
from mammoview.library.privacy import LOCAL_SOURCE_NAME, build_anonymous_name
from mammoview.session import formatting
from mammoview.session.search.gallery import Gallery
from mammoview.session.search.match_grouping import GroupedMatches
from mammoview.sources.source_readers import get_attribution
from mammoview.store.case_serialization import is_pseudonym
from mammoview.values.search import Match, Options


@dataclass(frozen=True)
class SearchExport:
    """A gallery's matches and descriptions, de-identified unless `include_patient_details` is set."""

    gallery: Gallery
    displayed_matches: GroupedMatches
    include_patient_details: bool

    @cached_property
    def grouped_matches(self) -> GroupedMatches:
        """The matches. Without patient details, titles and notes are dropped and labels are scrubbed."""
        displayed = self.displayed_matches
        if self.include_patient_details:
            return displayed
        image, options = self.gallery.request.image, self.gallery.result.options
        scrubber = ExportScrubber(self.gallery.library_set).with_headers([image.header], options.patient_ids)
        scrubber = scrubber.with_cases([image.digest])
        groups = tuple(
            replace(
                group,
                matches=tuple(scrubber.scrub_match(_remove_user_text(match)) for match in group.matches),
            )
            for group in displayed.groups
        )
        names = {}
        for number, path in enumerate(displayed.library_names, 1):
            sources = {
                match.case.source for group in groups for match in group.matches if match.library == path
            }
            is_public_collection = len(sources) == 1 and sources != {LOCAL_SOURCE_NAME}
            names[path] = sources.pop() if is_public_collection else f"Library {number}"
        return replace(displayed, groups=groups, library_names=names)

    @property
    def notes(self) -> tuple[str, ...]:
        return *self.displayed_matches.quality_warnings, *self.displayed_matches.notes

    @property
    def query_description(self) -> str:
        """The query's view and ROI. Its file name, which may name the patient, is a patient detail."""
        image, region = self.gallery.request.image, self.gallery.result.region
        header = image.header
        phrases = [header.view_label or "Image"]
        if header.extent == "crop":
            phrases.append("lesion crop")
        if header.synthetic:
            phrases.append("synthetic")
        if region and not self.gallery.result.options.whole:
            roi = image.grid.circle_to_stored(region)
            phrases.append(f"region at x {roi.x:.0f}, y {roi.y:.0f}, radius {roi.radius:.0f} px")
        if self.include_patient_details:
            details = header.name, header.patient_name, header.patient_id, header.study_date
            phrases += [str(detail) for detail in details if detail]
        return ", ".join(phrases)

    @property
    def settings_description(self) -> str:
        """The search options and any non-default segmentation settings."""
        settings = self.gallery.request.segmentation.settings
        hide_diagnoses = self.grouped_matches.options.hide_diagnoses
        options = self.gallery.result.options
        options = options if self.include_patient_details else _remove_typed_filters(options)
        phrases = [
            formatting.format_search_options(
                options, hide_diagnoses=hide_diagnoses, include_text_filter=self.include_patient_details
            ),
            f"{settings.preset.name} preset",
        ]
        if settings.region_method != "grow":
            phrases.append(f"region by {settings.region_method}")
        for step in ("breast", "pectoral", "region"):
            if (value := getattr(settings, f"{step}_threshold")) is not None:
                phrases.append(f"{step} threshold {value:.3g}")
        if settings.pectoral_edge is not None:
            phrases.append("pectoral edge corrected by hand")
        if (
            index := self.gallery.request.candidate_index
        ) is not None and not self.gallery.result.options.whole:
            phrases.append(formatting.format_candidate_label(index).lower())
        elif settings.radius is not None:
            phrases.append("saved outline" if settings.outline else "region drawn by hand")
        return "; ".join(phrases)

    @property
    def credits(self) -> list[str]:
        """An attribution line for each public collection among the matches."""
        sources = dict.fromkeys(match.case.source for match in self.grouped_matches.matches)
        return [f"{source}: {get_attribution(source)}" for source in sources if get_attribution(source)]


def _remove_typed_filters(options: Options) -> Options:
    """Return `options` with non-clinical filter values redacted, since they come from any case's labels."""

    def scrub_text(text: str) -> str:
        return text if is_clinical_text(text) else REDACTION_MARKER

    return replace(
        options,
        findings=frozenset(map(scrub_text, options.findings)),
        densities=frozenset(map(scrub_text, options.densities)),
        terms=frozenset((term, scrub_text(text)) for term, text in options.terms),
    )


def _remove_user_text(match: Match) -> Match:
    """Return `match` without its title, note and details, and with a private case's name and source
    replaced.

    Cases built by release 0.1.0 are named after their file, and a table's file name is its cases' source.
    """
    case = match.case
    case = replace(case, title="", diagnosis=replace(case.diagnosis, note="", details={}))
    if is_pseudonym(case.patient) or not get_attribution(case.source):
        case = replace(
            case, name=build_anonymous_name(case.digest, case.side, case.view), source=LOCAL_SOURCE_NAME
        )
    return replace(match, case=case, details={})
