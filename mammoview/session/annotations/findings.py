"""The current study's findings: sizes, distances from the nipple, and links between views."""

import math
from dataclasses import dataclass

from mammoview.session.annotation_store.image_edits import region_to_working_circle
from mammoview.session.annotations.editor import AnnotationEditor
from mammoview.session.events import Event
from mammoview.session.jobs import JobScheduler
from mammoview.session.search.coordinator import SearchCoordinator
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.worklist import Worklist
from mammoview.values import WORKING_SPACING_MM
from mammoview.values.annotations import Annotation
from mammoview.values.cases import Lesion
from mammoview.values.geometry import Circle
from mammoview.values.image import WorkingImage
from mammoview.values.segmentation import Segmentation


@dataclass(frozen=True, eq=False)
class FindingInView:
    """A finding as it is annotated in one view."""

    number: int
    """1-based, and equal in all views of the finding."""
    open_image: OpenImage
    annotation: Annotation
    lesion: Lesion

    @property
    def dimensions_mm(self) -> tuple[float, ...]:
        """A circle's diameter, or an outline's long and short axes."""
        points = tuple(map(self.open_image.grid.point_to_working, self.annotation.points))
        return tuple(length * WORKING_SPACING_MM for length in self.annotation.spec.measure(points).values())

    @property
    def nipple_distance_mm(self) -> float | None:
        """The distance from the nipple to the finding's center, or None while the nipple is unknown."""
        nipple, circle = (
            self.open_image.nipple,
            region_to_working_circle(self.annotation, self.open_image.grid),
        )
        return math.dist(nipple, (circle.x, circle.y)) * WORKING_SPACING_MM if nipple else None

    @property
    def description(self) -> str:
        terms = self.lesion.terms
        category = terms.pop("category", None)
        return ", ".join(
            filter(None, (self.lesion.finding, *terms.values(), category and f"BI-RADS {category}"))
        )

    @property
    def measurement_text(self) -> str:
        header, distance = self.open_image.mammogram.header, self.nipple_distance_mm
        parts = (
            " x ".join(f"{length:.0f}" for length in self.dimensions_mm) + " mm",
            "" if distance is None else f"{distance:.0f} mm from the nipple",
            f"frame {self.annotation.frame + 1}" if header.frame_count > 1 else "",
            "" if header.spacing_mm else "scale assumed",
        )
        return ", ".join(filter(None, parts))


class FindingList:
    """Lists the findings, and segments inactive views when their nipple positions are needed."""

    def __init__(
        self,
        jobs: JobScheduler,
        worklist: Worklist,
        search: SearchCoordinator,
        annotation_editor: AnnotationEditor,
    ) -> None:
        self._jobs, self._worklist, self._annotation_editor = jobs, worklist, annotation_editor
        self._pending_selection: Annotation | None = None
        """An annotation to select once its frame is displayed."""
        self.changed: Event[()] = Event()
        for event in (annotation_editor.changed, worklist.images_changed, search.segmentation_changed):
            event.connect(self._update_findings)

    @property
    def entries(self) -> list[FindingInView]:
        numbers_by_id: dict[str | None, int] = {}
        findings = [
            FindingInView(
                numbers_by_id.setdefault(lesion.finding_id, len(numbers_by_id) + 1),
                open_image,
                annotation,
                lesion,
            )
            for open_image in self._worklist.current_images
            for annotation in open_image.history.current.annotations
            if (lesion := annotation.finding)
        ]
        return sorted(findings, key=lambda finding: finding.number)

    @property
    def selected_finding(self) -> FindingInView | None:
        active, annotation = self._worklist.active_image, self._annotation_editor.selected_annotation
        return next(
            (
                finding
                for finding in self.entries
                if finding.open_image is active and finding.annotation == annotation
            ),
            None,
        )

    def select_finding(self, finding: FindingInView) -> None:
        """Display the finding's view and frame, and select it."""
        mammogram, self._pending_selection = finding.open_image.mammogram, finding.annotation
        self._worklist.activate_image(mammogram)
        if finding.annotation.frame != mammogram.frame_index:
            self._worklist.open_frame(mammogram, finding.annotation.frame)
        self._update_findings()

    def get_linkable_findings(self, finding: FindingInView) -> list[FindingInView]:
        """Return the findings in ipsilateral views that are, or can be, linked to `finding`.

        One that is already linked to another finding in the view of `finding` is excluded.
        """
        findings = self.entries
        linked_numbers = {other.number for other in findings if other.open_image is finding.open_image} - {
            finding.number
        }
        return [
            other
            for other in findings
            if _is_ipsilateral_view(finding.open_image, other.open_image)
            and other.number not in linked_numbers
        ]

    def get_nipple_distance_arc(self, open_image: OpenImage) -> Circle | None:
        """Return the working-grid circle around the nipple at the selected finding's nipple distance.

        Returns None unless `open_image` is an ipsilateral view of that finding and both nipples are known.
        """
        finding = self.selected_finding
        if not (finding and _is_ipsilateral_view(finding.open_image, open_image)):
            return None
        nipple, distance = open_image.nipple, finding.nipple_distance_mm
        return Circle(*nipple, distance / WORKING_SPACING_MM) if nipple and distance is not None else None

    def _update_findings(self) -> None:
        active, pending = self._worklist.active_image, self._pending_selection
        if pending and active and pending in active.annotations:
            self._pending_selection = None
            return self._annotation_editor.select_annotation(pending)
        self._segment_next_view()
        self.changed.emit()

    def _segment_next_view(self) -> None:
        """Segment the next inactive view whose nipple position is needed, which requires its breast mask."""
        if self._worklist.is_blinded:
            return
        annotated_images = {finding.open_image for finding in self.entries}
        for open_image in self._worklist.current_images:
            needs_nipple = open_image in annotated_images or any(
                _is_ipsilateral_view(image, open_image) for image in annotated_images
            )
            if needs_nipple and not (
                open_image.segmentation
                or open_image.segmentation_error
                or open_image is self._worklist.active_image
            ):
                if not self._jobs.is_busy("other views"):
                    self._submit_segmentation(open_image)
                return

    def _submit_segmentation(self, open_image: OpenImage) -> None:
        request = open_image.build_initial_segmentation_request()

        def on_result(result: tuple[WorkingImage, Segmentation]) -> None:
            if open_image.segmentation is None:
                open_image.accept_segmentation(request, result)
            self._update_findings()

        self._jobs.submit_job(
            "other views", request.run_segmentation, on_result, on_error=lambda message: None
        )


def _is_ipsilateral_view(first: OpenImage, second: OpenImage) -> bool:
    first_header, second_header = first.mammogram.header, second.mammogram.header
    return (
        first_header.side is not None
        and first_header.side == second_header.side
        and first_header.view != second_header.view
    )
