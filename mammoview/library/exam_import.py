"""Adding open images to a library, singly or as an exam."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mammoview.errors import ImageError, LibraryError
from mammoview.library import analysis, privacy
from mammoview.library.build_report import BuildReport
from mammoview.library.ingestion.ingester import CaseIngester
from mammoview.library.ingestion.reimport import IncomingImage
from mammoview.models.registry import DEFAULT_MODEL, ImageModel
from mammoview.store import LibraryWriter
from mammoview.store.provenance import TileCoverage
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Diagnosis, SourceEntry
from mammoview.values.image import Mammogram, WorkingImage
from mammoview.values.patients import PatientIdentity, has_identity_conflict
from mammoview.values.segmentation import Anatomy


@dataclass(frozen=True, eq=False)
class ExamImage:
    """An open image with the labels and outlines to store for it."""

    working_image: WorkingImage
    mammogram: Mammogram | None
    """The source of `working_image`. If None, only the 0.2 mm working image is stored."""
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    """Lesion circles are on the working grid. Empty for an unlabelled view."""
    anatomy: Anatomy | None = None
    """The reader's outlines, or None for automatic segmentation."""


def add_exam(
    path: Path,
    images: Sequence[ExamImage],
    *,
    title: str = "",
    patient_id: str | None = None,
    source: str = privacy.LOCAL_SOURCE_NAME,
    amend: bool = True,
    lesions_only: bool = False,
    model: ImageModel = DEFAULT_MODEL,
    progress: ProgressCallback = ignore_progress,
) -> BuildReport:
    """Add one patient's images to the library at `path` as one exam.

    Rejected images are listed in the report; LibraryError is raised if all are rejected. For an image that is
    already stored, the new labels are merged into the old if `amend`, and otherwise replace them.
    """
    patients = [PatientIdentity.from_header(image.working_image.header) for image in images]
    if not patient_id and any(
        has_identity_conflict(first, second) for first in patients for second in patients
    ):
        raise LibraryError("These images are of different patients, so they cannot be added as one exam.")
    density = next(filter(None, (image.diagnosis.density for image in images)), None)
    tile_coverage: TileCoverage = "lesions" if lesions_only else "breast"
    incoming_images, rejected = [], []
    for done_count, image in enumerate(images):
        progress("Adding the images", done_count, len(images))
        entry = _build_entry(image, source, title, patient_id)
        diagnosis = replace(image.diagnosis, density=image.diagnosis.density or density)
        try:
            analyzed = analysis.analyze_image(
                image.working_image,
                diagnosis,
                image.anatomy,
                mammogram=image.mammogram,
                tile_coverage=tile_coverage,
                model=model,
            )
        except ImageError as error:
            rejected.append((entry, str(error)))
        else:
            incoming_images.append(
                IncomingImage(entry, analyzed, "user, in addition" if amend else "user", tile_coverage)
            )
    if rejected and not incoming_images:
        raise LibraryError(f"This image cannot be added: {rejected[0][1]}.")
    with LibraryWriter.open(path, create=True) as writer:
        ingester = CaseIngester(path, writer, ())
        for entry, reason in rejected:
            ingester.record_failure(entry, reason)
        for incoming in incoming_images:
            ingester.enqueue_image(incoming)
        ingester.commit_batch(writer, as_single_exam=True)
    return ingester.build_report()


def _build_entry(image: ExamImage, source: str, title: str, patient_id: str | None) -> SourceEntry:
    def get_mammogram() -> Mammogram:
        assert image.mammogram is not None, "read_image is called only to build tiles, which need a mammogram"
        return image.mammogram

    header = image.working_image.header
    return SourceEntry(
        header.name,
        get_mammogram,
        image.diagnosis,
        source,
        header.synthetic,
        patient_id=patient_id,
        title=title,
    )
