"""Detection and retrieval metrics on the annotated lesions of a collection outside the library."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mammoview import pipeline
from mammoview.errors import ImageError, RegionError, SourceError
from mammoview.evaluation import gallery_metrics
from mammoview.evaluation.bootstrap import Metric, bootstrap_score
from mammoview.evaluation.hit_rate import compute_hit_rate
from mammoview.images.working_image import to_working_image
from mammoview.library.analysis import center_crop_lesions, read_entry_image
from mammoview.library.feature_tables import get_lesion_rois
from mammoview.library.labels.merging import transform_circles
from mammoview.pipeline.candidates import DEFAULT_CANDIDATE_COUNT
from mammoview.search.library import Library
from mammoview.sources import source_readers
from mammoview.sources.entries import MaskedEntry, get_located_diagnosis
from mammoview.values import ProgressCallback, ignore_progress
from mammoview.values.cases import Diagnosis, SourceEntry
from mammoview.values.image import WorkingImage
from mammoview.values.search import Match, Options, RoiCandidate, SeedRoi
from mammoview.values.segmentation import Segmentation, SegmentationSettings

_CLUSTER_MATCH_COUNT = 5


@dataclass(frozen=True)
class _ImageResult:
    patient: str
    diagnosis: Diagnosis
    candidates: tuple[RoiCandidate, ...] = ()
    overlap_fractions: tuple[float, ...] = ()
    """For each lesion, the fraction of its matches that a perturbed ROI also retrieves."""
    calcification_fractions: tuple[float, ...] = ()
    """For each calcification cluster, the fraction of its nearest matches that are calcifications."""


def compute_external_metrics(
    library: Library, source: Path, options: Options, *, progress: ProgressCallback = ignore_progress
) -> list[Metric]:
    """Return hit rates and retrieval metrics for the annotated images of `source`.

    An image that cannot be analyzed counts as a miss. Patients in the model's training set are excluded.
    Raises `SourceError` if no annotated image remains.
    """
    entries = [entry for entry in source_readers.read_source_entries(source) if _has_located_lesions(entry)]
    training_patients = set(library.model.training_patients)
    entries = [entry for entry in entries if entry.patient_id not in training_patients]
    if not entries:
        raise SourceError(f"{source} has no annotated lesions of patients that the image model has not seen")
    images = []
    for index, entry in enumerate(entries):
        progress("Opening the other images", index, len(entries))
        images.append(_evaluate_image(library, entry, replace(options, whole=False), index))
    # A crop's candidate always hits.
    whole_images = [image for image, entry in zip(images, entries, strict=True) if entry.extent == "image"]
    metrics = [
        *_compute_hit_metrics(whole_images, "other_first_hit", "First candidate hits a lesion", 1),
        *_compute_hit_metrics(
            whole_images, "other_any_hit", "One of three candidates hits a lesion", DEFAULT_CANDIDATE_COUNT
        ),
    ]
    clusters, masses = (
        _filter_by_lesion_type(whole_images, calcified=calcified) for calcified in (True, False)
    )
    if clusters and masses:
        metrics += _compute_hit_metrics(
            clusters, "other_cluster_hit", "One of three hits a cluster", DEFAULT_CANDIDATE_COUNT
        )
        metrics += _compute_hit_metrics(
            masses, "other_mass_hit", "One of three hits a mass", DEFAULT_CANDIDATE_COUNT
        )
    for key, title, fractions in (
        (
            "other_steadiness",
            "Steadiness under a loose circle",
            [image.overlap_fractions for image in images],
        ),
        (
            "other_clusters",
            "A cluster's five nearest are calcifications",
            [image.calcification_fractions for image in images],
        ),
    ):
        if any(fractions):
            patients = np.repeat(
                [image.patient for image in images], [len(image_fractions) for image_fractions in fractions]
            )
            metrics.append(Metric(key, title, bootstrap_score(np.concatenate(fractions), patients)))
    return [replace(metric, title=f"{metric.title}, on the other images") for metric in metrics]


def _has_located_lesions(entry: SourceEntry) -> bool:
    if entry.extent == "crop":
        return bool(entry.diagnosis.lesions)
    return isinstance(entry, MaskedEntry) or bool(get_lesion_rois(entry.diagnosis))


def _evaluate_image(library: Library, entry: SourceEntry, options: Options, image_index: int) -> _ImageResult:
    try:
        mammogram = read_entry_image(entry)
        image = to_working_image(mammogram)
        segmentation = pipeline.segment_image(image)
        candidates = library.detect_candidates(image, segmentation)
    except ImageError:
        return _ImageResult(entry.patient_id or entry.name, entry.diagnosis)
    diagnosis, overlap_fractions, calcification_fractions = (
        transform_circles(get_located_diagnosis(entry, mammogram), image.grid.circle_to_working),
        [],
        [],
    )
    if entry.extent == "crop":
        diagnosis = center_crop_lesions(diagnosis, image.grid.shape)
    options = replace(options, patient_ids=(entry.patient_id,) if entry.patient_id else ())
    for i, roi in get_lesion_rois(diagnosis).items():
        with suppress(RegionError):
            exact_matches, perturbed_matches = (
                _search_roi(library, image, segmentation, query_roi, options)
                for query_roi in (roi, gallery_metrics.perturb_roi(roi, image_index + i))
            )
            overlap_fractions.append(
                gallery_metrics.compute_overlap_fraction(
                    *(
                        [match.case.digest for match in matches]
                        for matches in (exact_matches, perturbed_matches)
                    )
                )
            )
            if _is_calcification(diagnosis.lesions[i].finding) and exact_matches:
                calcification_fractions.append(
                    float(
                        np.mean(
                            [
                                _is_calcification(match.finding)
                                for match in exact_matches[:_CLUSTER_MATCH_COUNT]
                            ]
                        )
                    )
                )
    patient = entry.patient_id or image.header.patient_id or entry.name
    return _ImageResult(
        patient, diagnosis, candidates, tuple(overlap_fractions), tuple(calcification_fractions)
    )


def _search_roi(
    library: Library, image: WorkingImage, segmentation: Segmentation, roi: SeedRoi, options: Options
) -> tuple[Match, ...]:
    roi_segmentation = pipeline.segment_image(
        image, SegmentationSettings(seed=roi.seed, radius=roi.radius), segmentation
    )
    return library.find_similar_cases(image, roi_segmentation, options).matches


def _filter_by_lesion_type(images: list[_ImageResult], *, calcified: bool) -> list[_ImageResult]:
    """Return the images that have located calcifications (or other lesions), with only those lesions."""
    filtered_images = []
    for image in images:
        lesions = [
            lesion
            for lesion in image.diagnosis.lesions
            if lesion.circle and _is_calcification(lesion.finding) == calcified
        ]
        if lesions:
            filtered_images.append(replace(image, diagnosis=Diagnosis(tuple(lesions))))
    return filtered_images


def _compute_hit_metrics(images: list[_ImageResult], key: str, title: str, count: int) -> list[Metric]:
    if not images:
        return []
    candidates, diagnoses = [image.candidates for image in images], [image.diagnosis for image in images]
    return [
        Metric(
            key,
            title,
            compute_hit_rate(candidates, diagnoses, np.array([image.patient for image in images]), count),
        )
    ]


def _is_calcification(finding: str | None) -> bool:
    return "calc" in (finding or "").lower()
