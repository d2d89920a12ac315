"""The gallery's grouping and thumbnails, and the match that is open beside the query."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from mammoview.session import formatting
from mammoview.session.crops import fit_voi_window
from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.preferences import Preferences
from mammoview.session.search import related_views
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.search.match_grouping import GalleryOptions, GroupedMatches, group_matches
from mammoview.session.search.thumbnails import GalleryThumbnails
from mammoview.session.studies.worklist import PrepareDisplay, Worklist
from mammoview.values import ProgressCallback
from mammoview.values.cases import Case, Lesion
from mammoview.values.geometry import Circle
from mammoview.values.image import Mammogram
from mammoview.values.search import Match

_DEFAULT_THUMBNAIL_SIZE_PX = 128


@dataclass(frozen=True, eq=False)
class OpenMatch:
    """A match that is displayed beside the query image."""

    match: Match
    case: Case
    """The displayed image: the matched case, or another view of its exam."""
    caption: str
    lesion_circle: Circle | None
    """The circle to draw, on the working grid of `case`."""
    query_region: Circle | None
    ipsilateral_case: Case | None
    contralateral_case: Case | None
    mammogram: Mammogram | None = None
    """None until the image has been decoded."""


class MatchBrowser:
    """Owns the open match, which is in `grouped_matches.matches` unless it has just replaced a crop."""

    def __init__(
        self,
        jobs: JobScheduler,
        preferences: Preferences,
        worklist: Worklist,
        search: SearchCoordinator,
        prepare_display: PrepareDisplay,
    ) -> None:
        self._jobs, self._preferences, self._prepare_display = jobs, preferences, prepare_display
        self._worklist, self._search = worklist, search
        self.grouped_matches = GroupedMatches(
            GalleryOptions(group_by_diagnosis=preferences.get_value("by diagnosis", True))
        )
        self.current_match: OpenMatch | None = None
        self.thumbnails: GalleryThumbnails | None = None
        """The displayed set. `_requested_thumbnails` replaces it whole, so that scales never mix."""
        self._requested_thumbnails: GalleryThumbnails | None = None
        self._visible_matches: Sequence[Match] = ()
        self._pending_upgrade: Match | None = None
        """The match to open once the gallery is from a library that contains its whole image."""
        self._unlisted_match: Match | None = None
        """A match that may be open although it has no card."""
        self._thumbnail_size_px = _DEFAULT_THUMBNAIL_SIZE_PX

        self.grouping_changed: Event[()] = Event()
        self.thumbnails_rendered: Event[()] = Event()
        self.current_match_changed: Event[()] = Event()
        search.gallery_changed.connect(self._on_gallery_changed)
        worklist.images_changed.connect(self._on_images_changed)
        worklist.hanging_changed.connect(self.close_match)

    @property
    def options(self) -> GalleryOptions:
        return self.grouped_matches.options

    def set_grouped_by_diagnosis(self, grouped: bool) -> None:
        """Group the matches by diagnosis or list them by distance, and save the preference."""
        self._preferences.set_value("by diagnosis", grouped)
        self._regroup_matches(replace(self.options, group_by_diagnosis=grouped))

    def set_far_matches_visible(self, visible: bool) -> None:
        """Include or exclude far matches until the next search."""
        self._regroup_matches(replace(self.options, show_far_matches=visible))

    def set_diagnoses_hidden(self, hidden: bool) -> None:
        """Hide or show diagnoses. Hiding them closes the open match."""
        if hidden:
            self.close_match()  # The user has already seen its diagnosis and group.
        self._regroup_matches(replace(self.options, hide_diagnoses=hidden))

    def zoom_thumbnails(self, steps: int) -> None:
        """Zoom all thumbnails in by `steps`, or out if it is negative."""
        if self._requested_thumbnails:
            self._requested_thumbnails = self._requested_thumbnails.with_zoom_steps(steps)
            self.request_thumbnails(self._visible_matches, self._thumbnail_size_px)

    def request_thumbnails(self, visible_matches: Sequence[Match], size_px: int) -> None:
        """Render the missing thumbnails of `visible_matches` at `size_px` device pixels.

        Each thumbnail needs a file read, so hidden matches are not rendered.
        """
        self._visible_matches, self._thumbnail_size_px = visible_matches, size_px
        if self._requested_thumbnails is None:
            return
        thumbnails = self._requested_thumbnails = (
            self._requested_thumbnails
            if self._requested_thumbnails.size_px == size_px
            else replace(self._requested_thumbnails, size_px=size_px)
        )

        def on_rendered(_: None = None) -> None:
            self.thumbnails = thumbnails
            self.thumbnails_rendered.emit()

        def on_error(message: str) -> None:
            on_rendered()
            self._jobs.error_reported.emit(message)

        if not (
            thumbnails is self.thumbnails
            and thumbnails.query_thumbnail
            and all(map(thumbnails.get_thumbnail, visible_matches))
        ):
            self._jobs.submit_job(
                "crops",
                lambda progress: thumbnails.render_matches(visible_matches, progress),
                on_rendered,
                on_error=on_error,
                let_running_job_finish=True,
            )

    def step_match(self, offset: int) -> None:
        """Open the match at `offset` from the open one, wrapping around at either end."""
        if matches := self.grouped_matches.matches:
            match = self.current_match.match if self.current_match else None
            index = matches.index(match) + offset if match and match in matches else min(offset, 0)
            self.open_match(matches[index % len(matches)])

    def show_ipsilateral_view(self) -> None:
        """Display the next view of the open match's breast."""
        if self.current_match and self.current_match.ipsilateral_case:
            self.open_match(self.current_match.match, self.current_match.ipsilateral_case)

    def show_contralateral_view(self) -> None:
        """Display the other breast of the open match's exam."""
        if self.current_match and self.current_match.contralateral_case:
            self.open_match(self.current_match.match, self.current_match.contralateral_case)

    def reopen_with_whole_image(self, whole_image: Case) -> None:
        """Open `whole_image`, which has replaced the displayed crop, after the reloaded library's search."""
        if self.current_match:
            finding_ids = [lesion.finding_id for lesion in self.current_match.case.diagnosis.lesions]
            lesions = (lesion for lesion in whole_image.diagnosis.lesions if lesion.finding_id in finding_ids)
            lesion = next(lesions, whole_image.diagnosis.index_lesion or Lesion())
            self._pending_upgrade = replace(
                self.current_match.match,
                case=whole_image,
                lesion=lesion,
                circle=lesion.circle,
                finding=lesion.finding,
                pathology=lesion.pathology,
                details=lesion.details,
            )

    def _open_pending_upgrade(self) -> None:
        """Open the upgraded match. Its features have changed, so it may no longer have a card."""
        upgrade, gallery = self._pending_upgrade, self._search.gallery
        if upgrade and gallery and gallery.library_set.find_case(upgrade.case.digest):
            self._pending_upgrade, self._unlisted_match = None, upgrade
            listed_matches = (
                match
                for match in self.grouped_matches.matches
                if (match.case.digest, match.circle) == (upgrade.case.digest, upgrade.circle)
            )
            self.open_match(next(listed_matches, upgrade))

    def _on_images_changed(self) -> None:
        self._pending_upgrade = None
        self.close_match()

    def open_match(self, match: Match, related_case: Case | None = None) -> None:
        """Open `match`, or with `related_case` another view of its exam, and decode the image on a worker."""
        thumbnails, prepare_display = self.thumbnails, self._prepare_display
        is_listed = match in self.grouped_matches.matches
        if not (thumbnails and (is_listed or match is self._unlisted_match)):
            return
        library, case = thumbnails.gallery.library_set.libraries[match.library], related_case or match.case
        is_matched_view, is_diagnosis_hidden = case.digest == match.case.digest, self.options.hide_diagnoses
        circle = (
            match.circle
            if is_matched_view
            else related_views.find_corresponding_lesion(match.lesion, match.case, case)
        )
        # Only abnormal images have a lesion, so drawing it would reveal the diagnosis.
        index_lesion = None if is_diagnosis_hidden else case.diagnosis.index_lesion
        if is_diagnosis_hidden and not is_matched_view:
            circle = None
        caption = (
            formatting.format_match_caption(
                match,
                self.grouped_matches.get_rank(match),
                grouped=self.options.is_grouped,
                hide_diagnosis=is_diagnosis_hidden,
            )
            if is_listed
            else formatting.format_whole_image_caption(case, hide_diagnosis=is_diagnosis_hidden)
        )
        exam = library.store.get_exam_cases(match.case)
        current_match = OpenMatch(
            match,
            case,
            caption
            if is_matched_view
            else formatting.format_related_view_caption(match, case, hide_diagnosis=is_diagnosis_hidden),
            circle or (index_lesion.circle if index_lesion else None),
            thumbnails.gallery.result.region if is_matched_view or circle else None,
            related_views.find_ipsilateral_view(exam, case),
            related_views.find_contralateral_view(exam, case),
        )

        def read_image(progress: ProgressCallback) -> Mammogram:
            image = library.read_mammogram(case)
            window = fit_voi_window(image, thumbnails.render_case(match.library, case, circle).gray_range)
            image = replace(
                image, grayscale=replace(image.grayscale, windows=(window, *image.grayscale.windows))
            )
            prepare_display(image)
            return image

        def on_result(mammogram: Mammogram) -> None:
            self._set_current_match(replace(current_match, mammogram=mammogram))

        def on_error(message: str) -> None:
            self.close_match()
            self._jobs.error_reported.emit(message)

        self._jobs.submit_job("match", read_image, on_result, on_error=on_error)
        self._set_current_match(current_match)

    def close_match(self) -> None:
        """Close the open match, if there is one."""
        if self.current_match:
            self._jobs.cancel_jobs("match")
            self._set_current_match(None)

    def _set_current_match(self, current_match: OpenMatch | None) -> None:
        self.current_match = current_match
        self.current_match_changed.emit()

    def _on_gallery_changed(self) -> None:
        gallery, open_image = self._search.gallery, self._worklist.active_image
        self._jobs.cancel_jobs("crops")
        self.close_match()
        self.thumbnails = (
            GalleryThumbnails(gallery, open_image.mammogram, self._thumbnail_size_px)
            if gallery and open_image
            else None
        )
        self._requested_thumbnails, self._visible_matches = self.thumbnails, ()
        self._unlisted_match = None
        self._regroup_matches(replace(self.options, show_far_matches=False))
        self._open_pending_upgrade()

    def _regroup_matches(self, options: GalleryOptions) -> None:
        gallery, grouped_matches = self._search.gallery, GroupedMatches(options)
        if gallery:
            library_set = gallery.library_set
            grouped_matches = group_matches(gallery.result, options, library_set.vocabulary.pathologies)
            build_notes = (
                formatting.format_build_progress(len(library_set.libraries[path].cases), total)
                for path, total in library_set.build_totals.items()
            )
            grouped_matches = replace(
                grouped_matches,
                notes=(*build_notes, *grouped_matches.notes),
                library_names=library_set.display_names,
            )
        if self.current_match and self.current_match.match not in grouped_matches.matches:
            self.close_match()
        self.grouped_matches = grouped_matches
        self.grouping_changed.emit()
        if self.current_match:
            # The caption depends on the grouping.
            self.open_match(self.current_match.match, self.current_match.case)
