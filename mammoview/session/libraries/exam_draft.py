"""Preparation of the open exam for adding to a library."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from mammoview.deidentification.pixels import Redaction
from mammoview.deidentification.review import mark_reviewed
from mammoview.images.working_image import to_working_image
from mammoview.session import formatting
from mammoview.session.libraries.edit_tasks import ExamImage
from mammoview.session.studies.analysis import OpenImage
from mammoview.session.studies.worklist import Worklist
from mammoview.values import Array, ProgressCallback
from mammoview.values.cases import Diagnosis, Lesion
from mammoview.values.presets import DEFAULT_PRESET
from mammoview.values.segmentation import SegmentationSettings


class ExamDraft:
    """A snapshot of the exam's images and findings. Linked annotations count as one finding."""

    def __init__(self, worklist: Worklist) -> None:
        open_images = (
            worklist.prior_images
            if worklist.active_image in worklist.prior_images
            else worklist.current_images
        )
        self._exam_images = {
            image: _create_unlabeled_image(image)
            for image in open_images
            if not image.mammogram.header.is_for_processing
        }
        findings: dict[object, list[tuple[OpenImage, Lesion]]] = defaultdict(list)
        for index, (open_image, lesion) in enumerate(_collect_lesions(open_images, worklist.active_image)):
            if open_image in self._exam_images:
                findings[lesion.finding_id or index].append((open_image, lesion))
        self._findings = list(findings.values())

    def find_images_to_review(self, progress: ProgressCallback) -> list[Array]:
        """Return the working images whose headers declare burned-in text that cannot be found."""
        images = []
        for index, exam_image in enumerate(self._exam_images.values()):
            if exam_image.mammogram.header.declares_burned_in_text:
                progress("Looking for burned-in text", index, len(self._exam_images))
                image = exam_image.working_image or to_working_image(exam_image.mammogram)
                images += [image.pixels] if Redaction.from_working_image(image).needs_review else []
        return images

    def mark_reviewed(self) -> None:
        """Record that the user has checked the images for burned-in text."""
        self._exam_images = {
            open_image: replace(
                image,
                mammogram=mark_reviewed(image.mammogram),
                working_image=image.working_image and mark_reviewed(image.working_image),
            )
            for open_image, image in self._exam_images.items()
        }

    @property
    def declares_burned_in_text(self) -> bool:
        return any(image.mammogram.header.declares_burned_in_text for image in self._exam_images.values())

    @property
    def view_labels(self) -> list[str]:
        return [open_image.mammogram.header.view_label or "image" for open_image in self._exam_images]

    @property
    def lesions(self) -> tuple[Lesion, ...]:
        return tuple(views[0][1] for views in self._findings)

    @property
    def location_labels(self) -> list[str]:
        return [", ".join(_format_lesion_location(*view) for view in views) for views in self._findings]

    def build_labeled_images(self, diagnosis: Diagnosis, lesions: Sequence[Lesion | None]) -> list[ExamImage]:
        """Return the images labeled with `diagnosis` and `lesions`.

        `lesions` is parallel to `self.lesions`, with None for a finding to omit. A view without a lesion has
        an unknown diagnosis, unless `diagnosis` is normal.
        """
        lesions_by_image = defaultdict(list)
        for views, labeled_lesion in zip(self._findings, lesions, strict=True):
            for open_image, annotated_lesion in views if labeled_lesion else ():
                lesions_by_image[open_image].append(
                    replace(labeled_lesion or annotated_lesion, circle=annotated_lesion.circle)
                )
        return [
            replace(image, diagnosis=replace(diagnosis, lesions=tuple(lesions_by_image[open_image])))
            for open_image, image in self._exam_images.items()
        ]


def _collect_lesions(
    open_images: Sequence[OpenImage], active: OpenImage | None
) -> list[tuple[OpenImage, Lesion]]:
    """Return the annotated findings, or else the query ROI, with circles in stored pixels."""
    if findings := [(open_image, lesion) for open_image in open_images for lesion in open_image.lesions]:
        return findings
    if active and active.working_image and active.segmentation:
        return [
            (active, Lesion(active.working_image.grid.circle_to_stored(active.segmentation.region.circle)))
        ]
    return []


def _create_unlabeled_image(open_image: OpenImage) -> ExamImage:
    """Return the image with its segmentation, unless that is from the paper's preset, which is only for
    comparison.
    """
    analysis = open_image.prefetched_analysis or open_image
    image = ExamImage(open_image.mammogram, Diagnosis(), analysis.working_image)
    settings = analysis.user_settings
    if settings.preset != DEFAULT_PRESET:
        return image
    if analysis.segmentation and analysis.is_up_to_date:
        return replace(image, anatomy=analysis.segmentation.anatomy)
    anatomy_settings = SegmentationSettings(
        DEFAULT_PRESET, settings.breast_threshold, settings.pectoral_threshold, settings.pectoral_edge
    )
    return (
        image
        if anatomy_settings == SegmentationSettings()
        else replace(image, pending_settings=anatomy_settings)
    )


def _format_lesion_location(open_image: OpenImage, lesion: Lesion) -> str:
    header, size = open_image.mammogram.header, ""
    if lesion.circle:
        circle = open_image.grid.circle_to_working(lesion.circle)
        size = formatting.format_diameter(circle, is_scale_estimated=header.spacing_mm is None)
    return " ".join(filter(None, (header.view_label, size))) or "marked"
