"""Import annotations from a study's presentation states and structured reports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from pydicom.dataset import Dataset

from mammoview.errors import ImageError
from mammoview.images.dicom.annotations.concepts import MANUFACTURER_MODEL_NAME
from mammoview.images.dicom.annotations.graphics import ALL_FRAMES, get_referenced_frames
from mammoview.images.dicom.annotations.presentation_state import read_presentation_state_annotations
from mammoview.images.dicom.annotations.structured_reports import (
    read_cad_report_annotations,
    read_mammoview_report_annotations,
)
from mammoview.images.dicom.attributes import (
    get_code_string,
    get_sop_class,
    get_string,
    get_values,
    read_dataset,
)
from mammoview.images.dicom.patient import add_patient_attributes
from mammoview.images.readers import open_file, translate_decoder_errors
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.annotations import Annotation, AnnotationKind, AnnotationsByImage
from mammoview.values.image import ImageHeader
from mammoview.values.patients import PatientIdentity, has_identity_conflict


@dataclass(frozen=True)
class StudyAnnotations:
    """The imported annotations, and an error message for each unreadable file."""

    by_image: AnnotationsByImage = field(repr=False)
    errors: tuple[tuple[Path, str], ...] = field(repr=False)


def read_study_annotations(
    files: Sequence[Path], images: Iterable[ImageHeader], progress: ProgressCallback = ignore_progress
) -> StudyAnnotations:
    """Return the annotations in `files` that reference `images`, except from files of another patient.

    An annotation on all frames is repeated for each. A stack's slice file has its own UID and frame 0.
    """
    images = list(images)
    headers_by_uid = {
        header.instance_uid: header
        for image in images
        for header in image.slice_headers or (image,)
        if header.instance_uid
    }
    annotations: dict[tuple[str, int], list[Annotation]] = defaultdict(list)
    errors, derived_images = [], None
    for file_index, path in enumerate(files):
        progress("Reading annotations", file_index, len(files))
        try:
            with translate_decoder_errors(), open_file(path) as stream:
                dataset = read_dataset(stream)
                file_annotations, identity = (
                    list(_read_dataset_annotations(dataset)),
                    PatientIdentity.from_header(add_patient_attributes(ImageHeader(""), dataset)),
                )
        except ImageError as error:
            errors.append((path, str(error)))
            continue
        for uid, annotation in file_annotations:
            if derived_images is None:
                derived_images = _map_derived_images(image for image in images if not image.slice_headers)
            for target_uid, source_frames in ((uid, []), *derived_images.get(uid, ())):
                image = headers_by_uid.get(target_uid)
                if image is None or has_identity_conflict(identity, PatientIdentity.from_header(image)):
                    continue
                frames = _list_target_frames(annotation.frame, image.frame_count, source_frames)
                if not frames and target_uid == uid:
                    number, count = annotation.frame + 1, image.frame_count
                    errors.append((path, f"it refers to frame {number} of an image that has {count}"))
                for frame in frames:
                    adapted = _adapt_to_image(annotation, image, frame)
                    # Each exported report repeats the earlier annotations.
                    if adapted not in annotations[target_uid, frame]:
                        annotations[target_uid, frame].append(adapted)
    by_image: dict[str, tuple[Annotation, ...]] = {}
    for (uid, _), frame_annotations in annotations.items():
        by_image[uid] = (*by_image.get(uid, ()), *frame_annotations)
    return StudyAnnotations(by_image, tuple(dict.fromkeys(errors)))


def _read_dataset_annotations(dataset: Dataset) -> Iterator[tuple[str, Annotation]]:
    sop_class_name = get_sop_class(dataset).name
    if "Presentation State" in sop_class_name:
        yield from read_presentation_state_annotations(dataset)
    elif "Mammography CAD" in sop_class_name:
        yield from read_cad_report_annotations(dataset)
    elif get_string(dataset, "ManufacturerModelName") == MANUFACTURER_MODEL_NAME:
        yield from read_mammoview_report_annotations(dataset)


def _list_target_frames(frame: int, frame_count: int, source_frames: Sequence[int]) -> Sequence[int]:
    """Return the indices, in an image of `frame_count` frames, that display the referenced `frame`.

    `source_frames` are the frames from which a derived image was made, or empty for all.
    """
    if frame == ALL_FRAMES:
        return range(frame_count)
    if not source_frames:
        return [frame] if frame < frame_count else []
    if frame_count == 1:
        return [0] if frame in source_frames else []
    is_one_to_one = len(source_frames) == frame_count
    return [source_frames.index(frame)] if is_one_to_one and frame in source_frames else []


def _adapt_to_image(annotation: Annotation, image: ImageHeader, frame: int) -> Annotation:
    if annotation.kind is AnnotationKind.RULER and annotation.length_mm is None:
        annotation = replace(annotation, length_mm=annotation.compute_length_mm(image))
    return replace(annotation, frame=frame)


def _map_derived_images(images: Iterable[ImageHeader]) -> dict[str, list[tuple[str, list[int]]]]:
    """Map each source image's UID to the derived images that preserve its spatial locations.

    Each is a UID and the source's frame indices. CAD annotates the FOR PROCESSING image, and its annotations
    also apply to those images.
    """
    derived = defaultdict(list)
    for image in images:
        if image.path and image.instance_uid:
            # An unreadable image is reported when it is opened.
            with suppress(ImageError), translate_decoder_errors(), open_file(image.path) as stream:
                for source in get_values(read_dataset(stream), "SourceImageSequence"):
                    if get_code_string(source, "SpatialLocationsPreserved") == "YES":
                        source_uid = get_string(source, "ReferencedSOPInstanceUID")
                        derived[source_uid].append((image.instance_uid, get_referenced_frames(source)))
    return derived
