"""Reading of a complete or partial local copy of CDD-CESM, as The Cancer Imaging Archive publishes it."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from typing import cast

from mammoview.errors import ImageError, SourceError
from mammoview.images import readers
from mammoview.images.orientation_inference import set_side_and_view
from mammoview.sources import cesm
from mammoview.sources.cesm import labels, outlines, reports
from mammoview.sources.entries import SourceEntries, build_change_token, get_file_change_token
from mammoview.sources.mias.archives import read_archive_files
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import SourceEntry
from mammoview.values.geometry import Circle
from mammoview.values.image import Laterality, Mammogram

# "DM" is a low-energy image. The subtracted ("CM") images do not resemble mammograms and are not read.
_IMAGE_PATTERN = re.compile(r"((P[0-9]+)_([LR])_DM_(CC|MLO)_?[0-9]?) *\.(?i:jpe?g)")
# The separators in these names depend on the download route.
_WORKBOOK_PATTERN = re.compile(r"radiology.manual.annotations.*\.xlsx", re.IGNORECASE)
_OUTLINES_PATTERN = re.compile(r"radiology.hand.drawn.segmentations.*\.csv", re.IGNORECASE)
_REPORT_ARCHIVE_PATTERN = re.compile(r"medical.reports.for.cases.*\.zip", re.IGNORECASE)
_REPORT_DIRECTORY_PATTERN = re.compile(r"medical.reports.for.cases.*", re.IGNORECASE)
_REPORT_PATTERN = re.compile(r"(P[0-9]+) *\.docx")
_MAX_PARENT_LEVELS = 3


@dataclass(frozen=True)
class _ImageReader:
    """Decodes one image with the metadata of its file name and labels. Picklable."""

    path: Path
    patient: str
    side: Laterality
    view: str
    spacing_mm: float | None
    circles: tuple[Circle, ...]

    def __call__(self) -> Mammogram:
        mammogram = set_side_and_view(readers.read_mammogram(self.path), self.side, self.view)
        row_count, column_count = mammogram.pixels.shape
        for circle in self.circles:
            if circle.x >= column_count or circle.y >= row_count:
                raise ImageError(
                    f"its outline at ({circle.x:g}, {circle.y:g}) is outside its {column_count} x "
                    f"{row_count} pixels, so it is not the published image"
                )
        header = replace(mammogram.header, patient_id=self.patient, assumed_spacing_mm=self.spacing_mm)
        return replace(mammogram, header=header)


def is_annotations_workbook(path: Path) -> bool:
    """Return whether `path` is named like CDD-CESM's annotations workbook."""
    return bool(_WORKBOOK_PATTERN.fullmatch(path.name))


def is_cesm_directory(directory: Path, progress: ProgressCallback = ignore_progress) -> bool:
    """Return whether `directory` contains a low-energy image or the annotations workbook."""
    return any(
        _IMAGE_PATTERN.fullmatch(path.name) or is_annotations_workbook(path)
        for path in _iter_files(directory, progress)
    )


def read_entries(source: Path, *, progress: ProgressCallback = ignore_progress) -> SourceEntries:
    """Return an entry for each labelled low-energy image under `source`, in the workbook's order.

    `source` is a directory, or the workbook in it. Raises SourceError if the workbook or all images are
    missing.
    """
    directory = (source if source.is_dir() else source.parent).resolve()
    paths = list(_iter_files(directory, progress))
    image_matches = {
        match[1]: (path, match) for path in paths if (match := _IMAGE_PATTERN.fullmatch(path.name))
    }
    if not image_matches:
        raise SourceError(
            f"{directory.name} holds none of CDD-CESM's low-energy images, such as P1_L_DM_MLO.jpg."
        )
    paths += _iter_adjacent_files(directory, progress)
    if not (workbook_path := _find_file(paths, _WORKBOOK_PATTERN) if source.is_dir() else source):
        raise SourceError(
            f"{directory.name} holds CDD-CESM's images, but not their diagnoses. "
            "Put 'Radiology manual annotations.xlsx' in it."
        )
    labels_by_name = {
        name: row for name, row in labels.read_image_labels(workbook_path).items() if "_DM_" in name
    }
    outlines_path = _find_file(paths, _OUTLINES_PATTERN)
    circles_by_name = outlines.read_outline_circles(outlines_path) if outlines_path else {}
    reports_by_patient, notes = _read_reports(paths, progress)
    entries = []
    for name in filter(image_matches.__contains__, labels_by_name):
        (path, match), image_labels = image_matches[name], labels_by_name[name]
        patient, side, view = match[2], cast(Laterality, match[3]), match[4]
        report = reports_by_patient.get(patient, {}).get(side, {})
        diagnosis = labels.build_diagnosis(image_labels, circles_by_name.get(name, []), report)
        circles = tuple(lesion.circle for lesion in diagnosis.lesions if lesion.circle)
        entries.append(
            SourceEntry(
                name,
                _ImageReader(path, patient, side, view, image_labels.spacing_mm, circles),
                diagnosis,
                cesm.SOURCE_NAME,
                public=True,
                change_token=build_change_token(get_file_change_token(path.stat()), image_labels.spacing_mm),
                patient_id=patient,
                exam_id=patient,
            )
        )
    if not entries:
        raise SourceError(f"{workbook_path.name} lists none of the images in {directory.name}.")
    if not outlines_path:
        notes.append("Radiology_hand_drawn_segmentations_v2.csv is missing, so no lesion has a location.")
    counts = {
        f"Of the {len(labels_by_name):,} low-energy images, not in this copy": len(labels_by_name)
        - len(entries),
        "Images that the workbook does not list": len(image_matches) - len(entries),
        "Patients without a report": len({entry.patient_id for entry in entries} - reports_by_patient.keys()),
    }
    notes += (f"{note}: {count:,}." for note, count in counts.items() if count)
    return SourceEntries(tuple(entries), tuple(notes))


def _read_reports(
    paths: Sequence[Path], progress: ProgressCallback
) -> tuple[dict[str, dict[Laterality, dict[str, str]]], list[str]]:
    """Return the reports among `paths`, zipped or not, by patient, and a note for each unreadable one."""
    documents = {path.name: path.read_bytes() for path in paths if _REPORT_PATTERN.fullmatch(path.name)}
    if archive := _find_file(paths, _REPORT_ARCHIVE_PATTERN):
        documents.update(
            read_archive_files(archive, lambda name: bool(_REPORT_PATTERN.fullmatch(name)), progress=progress)
        )
    reports_by_patient, notes = {}, []
    for name, content in documents.items():
        try:
            lines = reports.read_document_lines(content)
        except SourceError as error:
            notes.append(f"{name} is left out: {error}.")
        else:
            reports_by_patient[Path(name).stem.strip()] = reports.parse_report(lines)
    return reports_by_patient, notes


def _find_file(paths: Iterable[Path], name_pattern: re.Pattern[str]) -> Path | None:
    return next((path for path in paths if name_pattern.fullmatch(path.name)), None)


def _iter_adjacent_files(directory: Path, progress: ProgressCallback) -> Iterator[Path]:
    """Yield the collection's files in the nearest parents, which are separate downloads."""
    for parent in islice(directory.parents, _MAX_PARENT_LEVELS):
        for path in sorted(parent.glob("*")):
            if _REPORT_DIRECTORY_PATTERN.fullmatch(path.name) and path.is_dir():
                yield from _iter_files(path, progress)
            elif not _REPORT_PATTERN.fullmatch(path.name):  # An unrelated document may be named P1.docx.
                yield path


def _iter_files(directory: Path, progress: ProgressCallback) -> Iterator[Path]:
    for parent, _, names in directory.walk():
        progress("Looking for images", 0, 0)
        yield from (parent / name for name in sorted(names))
