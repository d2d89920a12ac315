"""Group images into studies and patients by their headers."""

import datetime
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from mammoview.images.file_discovery import find_images, get_canonical_path
from mammoview.images.mias_names import is_mias_name, parse_image_number
from mammoview.images.stacks import merge_stack_headers
from mammoview.images.view_selection import (
    ViewAssignment,
    assign_views,
    get_preference_key,
    get_reading_order_key,
)
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.image import ImageHeader, Laterality
from mammoview.values.patients import (
    IdentityMatch,
    PatientIdentity,
    compare_identities,
    group_patients,
    score_completeness,
)


@dataclass(frozen=True)
class Study:
    """One patient's images under one Study Instance UID or, without one, of one day."""

    headers: tuple[ImageHeader, ...]
    """In reading order. A stack with one file per slice has one header."""
    patient_index: int = 0
    """Zero-based, and equal for one patient's studies within a study list."""

    @cached_property
    def identity_header(self) -> ImageHeader:
        """The header with the most complete patient identity."""
        return max(self.headers, key=lambda header: score_completeness(PatientIdentity.from_header(header)))

    @cached_property
    def hanging(self) -> ViewAssignment:
        """The image to display for each view."""
        return assign_views(self.headers)

    @property
    def date(self) -> datetime.date | None:
        return min(filter(None, (header.study_date for header in self.headers)), default=None)

    @property
    def title(self) -> str:
        """The patient's name and ID, or else file names."""
        name, patient_id = self.identity_header.patient_name, self.identity_header.patient_id
        if is_mias_name(self.headers[0].name) and not name:
            return ", ".join(sorted({header.name for header in self.headers}))
        return ", ".join(filter(None, (name, patient_id))) or self.headers[0].name

    @property
    def summary(self) -> str:
        """The primary view labels and the number of other images, such as "RCC LCC +2"."""
        labels = " ".join(filter(None, (header.view_label for header in self.hanging.primary.values())))
        return f"{labels} +{len(self.hanging.alternates)}".strip() if self.hanging.alternates else labels


class ImageLocation(NamedTuple):
    """The position of a file in a study list."""

    study_index: int
    header: ImageHeader
    frame: int
    """The file's slice index in a stack with one file per slice; otherwise 0."""


@dataclass(frozen=True)
class StudyDiscoveryResult:
    """The result of `find_studies`."""

    studies: tuple[Study, ...]
    """Grouped by patient, newest first."""
    errors: tuple[tuple[Path, str], ...]
    opened_indices: tuple[int, ...] = ()
    """The indices of the studies that contain any of the requested files."""
    skipped_paths: tuple[Path, ...] = ()
    annotation_files: tuple[Path, ...] = ()
    """The presentation states and reports among the requested files, for `read_study_annotations`."""


def find_studies(
    paths: Iterable[str | PathLike[str]],
    progress: ProgressCallback = ignore_progress,
    *,
    known_studies: Sequence[Study] = (),
) -> StudyDiscoveryResult:
    """Return the studies in files, directories, DICOMDIRs and zips, merged with `known_studies`."""
    discovery = find_images(paths, progress)
    new_files = {get_canonical_path(header.file_paths[0]): header for header in discovery.headers}
    files = {
        get_canonical_path(header.file_paths[0]): header for header in _iter_file_headers(known_studies)
    } | new_files
    studies = group_studies(files.values())
    new_paths = {header.path for header in discovery.headers}
    opened_indices = (
        index
        for index, study in enumerate(studies)
        if any(header.path in new_paths for header in _iter_file_headers([study]))
    )
    return StudyDiscoveryResult(
        studies,
        tuple(discovery.errors.items()),
        tuple(opened_indices),
        tuple(discovery.skipped_paths),
        tuple(discovery.annotation_files),
    )


def group_studies(files: Iterable[ImageHeader]) -> tuple[Study, ...]:
    """Return studies grouped by patient, newest first. Non-DICOM images without a patient ID come last."""
    by_uid: dict[str | None, list[ImageHeader]] = defaultdict(list)
    for header in files:
        by_uid[header.study_uid].append(header)
    exams: dict[object, list[ImageHeader]] = defaultdict(list)
    for uid, headers in by_uid.items():
        # Anonymizers and faulty exports put several patients under one study UID.
        for patient_index, header in zip(_assign_patient_indices(headers), headers, strict=True):
            exams[uid, patient_index, None if uid else header.study_date].append(header)
    studies = [
        Study(
            tuple(
                sorted(
                    merge_stack_headers(headers),
                    key=lambda header: (get_reading_order_key(header), get_preference_key(header)),
                )
            )
        )
        for headers in exams.values()
    ]
    studies.sort(key=lambda study: study.identity_header.study_uid or "")
    studies.sort(key=lambda study: study.date or datetime.date.min, reverse=True)
    by_patient: dict[int, list[Study]] = defaultdict(list)
    for patient_index, study in zip(
        _assign_patient_indices([study.identity_header for study in studies]), studies, strict=True
    ):
        by_patient[patient_index].append(study)
    patients = sorted(
        by_patient.values(), key=lambda patient_studies: _get_study_sort_key(patient_studies[0])
    )
    return tuple(
        replace(study, patient_index=index)
        for index, patient_studies in enumerate(patients)
        for study in patient_studies
    )


def find_priors(study: Study, studies: Sequence[Study]) -> tuple[Study, ...]:
    """Return the same patient's earlier studies, newest first."""
    identity, date = PatientIdentity.from_header(study.identity_header), study.date
    dated_priors = [
        (other.date, other)
        for other in studies
        if other.patient_index == study.patient_index and date and other.date and other.date < date
        if compare_identities(identity, PatientIdentity.from_header(other.identity_header))
        is IdentityMatch.SAME
    ]
    return tuple(other for _, other in sorted(dated_priors, key=lambda entry: entry[0], reverse=True))


def find_best_prior(study: Study, studies: Sequence[Study]) -> Study | None:
    """Return the newest prior that shares a view with `study`, or else the newest prior."""
    labels = {header.view_label for header in study.headers}
    priors = find_priors(study, studies)
    return min(
        priors,
        key=lambda prior: labels.isdisjoint(header.view_label for header in prior.headers),
        default=None,
    )


def get_primary_views(study: Study, limit: int = 4) -> tuple[ImageHeader, ...]:
    """Return up to `limit` images of the initial hanging, in reading order."""
    return tuple(study.hanging.primary.values())[:limit]


def locate_file(studies: Sequence[Study], path: Path) -> ImageLocation | None:
    """Return the location of the file at `path` in `studies`, or None."""
    canonical_path = get_canonical_path(path)
    locations = (
        ImageLocation(index, header, frame)
        for index, study in enumerate(studies)
        for header in study.headers
        for frame, file in enumerate(header.file_paths)
        if get_canonical_path(file) == canonical_path
    )
    return next(locations, None)


def relabel_image(
    studies: Sequence[Study], image: ImageHeader, side: Laterality | None, view: str | None
) -> tuple[Study, ...]:
    """Return `studies` regrouped after setting the side and view of `image`."""
    files = set(image.file_paths)
    return group_studies(
        replace(header, side=side, view=view) if header.path in files else header
        for header in _iter_file_headers(studies)
    )


def find_contralateral_file(path: Path) -> Path | None:
    """Return the other image of a MIAS pair if it is in the same directory, or None."""
    number = parse_image_number(path.stem)
    if number is None:
        return None
    contralateral_number = number + 1 if number % 2 else number - 1
    sibling_files = (file for file in path.parent.iterdir() if file.suffix == path.suffix)
    return next(
        (file for file in sibling_files if parse_image_number(file.stem) == contralateral_number), None
    )


def _iter_file_headers(studies: Sequence[Study]) -> Iterator[ImageHeader]:
    return (
        file for study in studies for header in study.headers for file in header.slice_headers or (header,)
    )


def _assign_patient_indices(headers: Sequence[ImageHeader]) -> list[int]:
    return group_patients([PatientIdentity.from_header(header) for header in headers])


def _get_study_sort_key(study: Study) -> tuple[object, ...]:
    """Return a natural sort key for the title, so that "9" precedes "10"."""
    tokens = re.findall(r"0*(\d+)|(\D+)", study.title.casefold())
    is_unidentified = not study.identity_header.is_dicom and not study.identity_header.patient_id
    return is_unidentified, [(len(digits), digits) if digits else (0, word) for digits, word in tokens]
