"""The stages from an image to its matches: segmentation, candidate detection and search.

`ImageAnalysis.get_next_request` alone selects the next stage. A request is self-contained, so it can run on
any thread. The window runs each as a job; the API runs them in sequence with
`ImageAnalysis.run_remaining_stages`.
"""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from mammoview.images.working_image import compute_working_grid
from mammoview.segmentation.breast.nipple import find_nipple
from mammoview.session.annotation_store.image_edits import UndoHistory
from mammoview.session.studies.loader import LoadedImage
from mammoview.values import ProgressCallback
from mammoview.values.annotations import Annotation
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle, Point
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.search import Match, Options, RoiCandidate, SearchResult, SeedRoi
from mammoview.values.segmentation import Segmentation, SegmentationSettings

if TYPE_CHECKING:
    from mammoview.search.library import Library

NO_PROMINENT_CANDIDATE_NOTE = "No candidate stands out, so the first may be ordinary tissue."
WHOLE_IMAGE_FALLBACK_NOTE = (
    "No candidate stands out, which does not rule out a lesion. These breasts look similar overall; "
    "their diagnoses say nothing about this one. Click the image, or press 1, to look up a region."
)


@dataclass(frozen=True, eq=False)
class SegmentationRequest:
    """The inputs of the segmentation stage."""

    image: Mammogram | WorkingImage
    user_settings: SegmentationSettings

    settings: SegmentationSettings
    """`user_settings` with the default ROI filled in."""
    previous_segmentation: Segmentation | None

    def run_segmentation(self, progress: ProgressCallback) -> tuple[WorkingImage, Segmentation]:
        """Return the working image and its segmentation."""
        from mammoview.session.studies.preprocessing import segment_image

        return segment_image(self.image, self.settings, self.previous_segmentation)


@dataclass(frozen=True, eq=False)
class CandidateRequest:
    """The inputs of the candidate detection stage."""

    library: Library
    image: WorkingImage
    segmentation: Segmentation

    def find_candidates(self, progress: ProgressCallback) -> tuple[RoiCandidate, ...]:
        """Return the candidate ROIs, best first."""
        return self.library.detect_candidates(self.image, self.segmentation, progress=progress)


@dataclass(frozen=True, eq=False)
class SearchRequest:
    """The inputs of the search stage."""

    library: Library
    image: WorkingImage
    segmentation: Segmentation
    options: Options
    candidate_index: int | None
    """The index of the candidate that is the ROI, or None if the user selected another ROI."""
    lacks_prominent_candidate: bool
    """Whether the ROI is the first candidate only by default, and no candidate is prominent."""
    allows_whole_image_fallback: bool

    def run_search(self, progress: ProgressCallback) -> SearchResult:
        """Return the library's cases that are most similar to the ROI or the whole image.

        If `lacks_prominent_candidate`, the result has a note, and is for the whole image if that is allowed,
        needs no fitting and has matches.
        """

        def search(options: Options, *notes: str) -> SearchResult:
            result = self.library.find_similar_cases(
                self.image, self.segmentation, options, progress=progress
            )
            return replace(result, notes=(*notes, *result.notes))

        if not self.lacks_prominent_candidate:
            return search(self.options)
        whole_options = replace(self.options, whole=True)
        if (
            self.allows_whole_image_fallback
            and not self.library.build_search_spec(self.library.resolve_options(whole_options)).needs_fitting
            and (result := search(whole_options, WHOLE_IMAGE_FALLBACK_NOTE)).matches
        ):
            return _limit_closeness(result)
        return search(self.options, NO_PROMINENT_CANDIDATE_NOTE)


def _limit_closeness(result: SearchResult) -> SearchResult:
    """Return `result` with no match closer than "fair".

    The reader did not ask for whole images, and would read a "close" cancer as a similar finding.
    """

    def limit_matches(matches: tuple[Match, ...]) -> tuple[Match, ...]:
        return tuple(
            match if match.closeness == "far" else replace(match, closeness="fair") for match in matches
        )

    by_diagnosis = {pathology: limit_matches(matches) for pathology, matches in result.by_diagnosis.items()}
    return replace(result, matches=limit_matches(result.matches), by_diagnosis=by_diagnosis)


def find_candidate_index(candidates: tuple[RoiCandidate, ...], settings: SegmentationSettings) -> int | None:
    """Return the index of the candidate with the seed and radius of `settings`, or None."""
    rois = [(candidate.seed, candidate.radius) for candidate in candidates]
    selected_roi = settings.seed, settings.radius
    return rois.index(selected_roi) if selected_roi in rois else None


def _get_anatomy_settings(settings: SegmentationSettings) -> tuple[object, ...]:
    return settings.preset, settings.breast_threshold, settings.pectoral_threshold, settings.pectoral_edge


class ImageAnalysis:
    """An image, its segmentation settings and the results of the stages that have run."""

    def __init__(self, image: Mammogram | WorkingImage, user_settings: SegmentationSettings) -> None:
        self._user_settings = user_settings
        self.working_image: WorkingImage | None = None
        self.segmentation: Segmentation | None = None
        self.candidates: tuple[RoiCandidate, ...] | None = None
        """None until candidate detection has run."""
        self.segmented_user_settings: SegmentationSettings | None = None
        """The value of `user_settings` from which `segmentation` was computed."""
        self.known_lesion_circle: Circle | None = None
        """A library case's lesion, on the working grid. It replaces the candidates as the default ROI."""
        self.allows_whole_image_fallback = False
        """Whether to search for the whole image while no ROI is selected and no candidate is prominent."""
        self._stored_segmentation: Segmentation | None = None
        self._segmented_settings: SegmentationSettings | None = None
        self._image = image

    @property
    def user_settings(self) -> SegmentationSettings:
        return self._user_settings

    @property
    def settings(self) -> SegmentationSettings:
        """The effective settings. Until the user selects an ROI, the known lesion or first candidate is
        used.
        """
        user_settings, lesion = self.user_settings, self.known_lesion_circle
        default_roi = (
            SeedRoi((lesion.x, lesion.y), lesion.radius)
            if lesion
            else next(iter(self.candidates or ()), None)
        )
        if user_settings.seed is not None or not (user_settings.preset.detects_candidates and default_roi):
            return user_settings
        # A fixed radius would override the user's region threshold or method.
        is_automatic = user_settings.region_threshold is None and user_settings.region_method == "grow"
        return replace(
            user_settings, seed=default_roi.seed, radius=default_roi.radius if is_automatic else None
        )

    @property
    def candidate_index(self) -> int | None:
        """The index of the candidate that is the current ROI, or None."""
        return find_candidate_index(self.candidates or (), self.settings)

    @property
    def is_up_to_date(self) -> bool:
        """Whether `segmentation` was computed from the effective settings."""
        return self._segmented_settings == self.settings

    def get_next_request(
        self, library: Library | None, options: Options
    ) -> SegmentationRequest | CandidateRequest | SearchRequest | None:
        """Return the request of the next stage, or None if the image is segmented and `library` is None."""
        if not (self.working_image and self.segmentation and self.is_up_to_date):
            return SegmentationRequest(
                self.working_image or self._image,
                self.user_settings,
                self.settings,
                self._get_reusable_segmentation(),
            )
        if library is None:
            return None
        if self.user_settings.seed is None and (request := self.get_candidate_request(library, options)):
            return request
        return SearchRequest(
            library,
            self.working_image,
            self.segmentation,
            options,
            self.candidate_index,
            not options.whole and self._lacks_prominent_candidate(),
            self.allows_whole_image_fallback,
        )

    def _lacks_prominent_candidate(self) -> bool:
        return (
            self.user_settings.seed is None
            and self.candidate_index == 0
            and self.user_settings.region_threshold is None
            and not any(candidate.is_prominent for candidate in self.candidates or ())
        )

    def get_candidate_request(self, library: Library, options: Options) -> CandidateRequest | None:
        """Return a request for candidate detection, or None if candidates exist or are not needed."""
        needs_candidates = (
            self.candidates is None and self.user_settings.preset.detects_candidates and not options.whole
        )
        if needs_candidates and not self.known_lesion_circle and self.working_image and self.segmentation:
            return CandidateRequest(library, self.working_image, self.segmentation)
        return None

    def use_stored_segmentation(self, image: WorkingImage, segmentation: Segmentation) -> None:
        """Use a library's segmentation instead of the automatic one, also after a correction is undone."""
        self.working_image, self.segmentation, self._stored_segmentation = image, segmentation, segmentation

    def _get_reusable_segmentation(self) -> Segmentation | None:
        """Return the segmentation whose unchanged steps the pipeline may reuse."""
        stored, latest, user_settings = self._stored_segmentation, self.segmentation, self.user_settings
        if stored and latest and user_settings.breast_threshold is None:
            return (
                latest
                if _get_anatomy_settings(latest.settings) == _get_anatomy_settings(user_settings)
                else stored
            )
        return latest

    def accept_segmentation(
        self, request: SegmentationRequest, result: tuple[WorkingImage, Segmentation]
    ) -> None:
        """Store the result of `request`. Candidates depend on the anatomy, so a new anatomy clears them."""
        previous = self.segmentation
        self.working_image, self.segmentation = result
        if previous and previous.anatomy is not self.segmentation.anatomy:
            self.candidates = None
        self.segmented_user_settings, self._segmented_settings = request.user_settings, request.settings

    def accept_candidates(self, request: CandidateRequest, candidates: tuple[RoiCandidate, ...]) -> None:
        """Store `candidates`, unless the anatomy has changed since `request` was created."""
        if self.segmentation and request.segmentation.anatomy is self.segmentation.anatomy:
            self.candidates = candidates

    def copy_results_from(self, other: ImageAnalysis) -> None:
        """Copy the results of another analysis of the same image."""
        self.working_image, self.segmentation, self.segmented_user_settings = (
            other.working_image,
            other.segmentation,
            other.segmented_user_settings,
        )
        self.candidates, self._segmented_settings = other.candidates, other._segmented_settings

    def create_snapshot(self) -> ImageAnalysis:
        """Return an independent copy with the current settings, which a worker can advance."""
        snapshot = ImageAnalysis(self._image, self.user_settings)
        snapshot.copy_results_from(self)
        snapshot.known_lesion_circle = self.known_lesion_circle
        snapshot.allows_whole_image_fallback = self.allows_whole_image_fallback
        snapshot._stored_segmentation = self._stored_segmentation
        return snapshot

    def run_remaining_stages(
        self, library: Library, options: Options, progress: ProgressCallback
    ) -> tuple[SearchRequest, SearchResult]:
        """Run the remaining stages on the calling thread, and return the search's request and result."""
        while True:
            progress("Looking for similar cases", 0, 0)
            match stage := self.get_next_request(library, options):
                case SegmentationRequest():
                    self.accept_segmentation(stage, stage.run_segmentation(progress))
                case CandidateRequest():
                    self.accept_candidates(stage, stage.find_candidates(progress))
                case SearchRequest():
                    return stage, stage.run_search(progress)


class OpenImage(ImageAnalysis):
    """The analysis of a displayed image, whose settings come from its undo history."""

    def __init__(self, loaded_image: LoadedImage, history: UndoHistory) -> None:
        super().__init__(loaded_image.mammogram, history.current.settings)
        self.history, self.allows_whole_image_fallback = history, True
        self.loaded_image, self.mammogram = loaded_image, loaded_image.mammogram
        self.grid = compute_working_grid(self.mammogram)
        self.segmentation_error: str | None = None
        """The error message if the image cannot be segmented."""
        self.prefetched_analysis: ImageAnalysis | None = None
        """Computed while another view was active. Its results are displayed only once this image is
        active.
        """
        history.convert_to_grid(self.grid)

    @property
    def user_settings(self) -> SegmentationSettings:
        return self.history.current.settings

    @property
    def is_crop(self) -> bool:
        return self.mammogram.header.extent == "crop"

    def apply_prefetched_analysis(self) -> None:
        """Adopt the prefetched results, if there are any."""
        if self.prefetched_analysis:
            self.copy_results_from(self.prefetched_analysis)
        self.prefetched_analysis = None

    def build_initial_segmentation_request(self) -> SegmentationRequest:
        """Return the segmentation request for an inactive image that has not been segmented."""
        analysis = self.prefetched_analysis or self
        return SegmentationRequest(
            analysis.working_image or self.mammogram, self.user_settings, self.settings, analysis.segmentation
        )

    @property
    def annotations(self) -> tuple[Annotation, ...]:
        """The user's annotations on this frame."""
        return tuple(
            annotation
            for annotation in self.history.current.annotations
            if annotation.frame == self.mammogram.frame_index
        )

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        """The findings on this frame, with circles on the stored grid."""
        return tuple(
            replace(annotation.finding, circle=annotation.circle)
            for annotation in self.annotations
            if annotation.finding
        )

    @property
    def nipple(self) -> Point | None:
        """The nipple on the working grid: as the user placed it, or else estimated from the breast mask."""
        if manual_point := self.history.current.nipple:
            return self.grid.point_to_working(manual_point)
        segmentation = self.segmentation
        if segmentation is None or self.is_crop or not segmentation.breast.mask.any():
            return None
        return find_nipple(
            segmentation.breast.mask, segmentation.pectoral.edge, segmentation.breast.chest_wall
        )
