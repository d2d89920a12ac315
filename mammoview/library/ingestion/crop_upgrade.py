"""Replacement of a public collection's lesion crops by the whole image that they were cut from.

A crop is named after its whole image, plus an underscore and a suffix. The whole image supersedes it if it
locates the same finding. The user's edits of the crop are then moved to the whole image.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from mammoview.library.ingestion.replacements import StoredCase
from mammoview.library.labels import history, merging
from mammoview.store import CaseRecord, LibraryWriter
from mammoview.store.provenance import CaseLabels
from mammoview.values.cases import Case, Diagnosis, SourceEntry
from mammoview.values.geometry import Circle, Orientation


def is_crop_of(crop: Case | SourceEntry, whole_image: Case | SourceEntry) -> bool:
    """Return whether `crop` is cut from `whole_image`, by their sources and names."""
    return (
        (crop.extent, whole_image.extent) == ("crop", "image")
        and crop.source == whole_image.source
        and crop.name.startswith(f"{whole_image.name}_")
    )


class WholeImageIndex:
    """The stored whole images, by the findings that their source locates."""

    def __init__(self, stored: Iterable[StoredCase]) -> None:
        self._locations: dict[tuple[str, str], list[tuple[Case, Circle]]] = defaultdict(list)
        for case, provenance in stored:
            if case.extent == "image" and provenance.source_diagnosis:
                for lesion in provenance.source_diagnosis.lesions:
                    if lesion.finding_id and lesion.circle:
                        self._locations[case.patient, lesion.finding_id].append((case, lesion.circle))

    def locate_crop(
        self, crop: Case | SourceEntry, patient: str | None, source_diagnosis: Diagnosis | None
    ) -> tuple[Case, Circle] | None:
        """Return the whole image that supersedes `crop` with the lesion's circle on it, or None."""
        if not source_diagnosis or len(source_diagnosis.lesions) != 1:
            return None
        locations = self._locations.get((patient or "", source_diagnosis.lesions[0].finding_id or ""), [])
        return next((location for location in locations if is_crop_of(crop, location[0])), None)


def replace_superseded_crops(writer: LibraryWriter, stored: list[StoredCase]) -> list[tuple[str, str]]:
    """Move the edits of each superseded crop in `stored` to its whole image, and remove the crop.

    The edits are written first, so that a repeated call completes an interrupted one. Return the name of the
    whole image and a description for each conflict between edits.
    """
    index, conflicts = WholeImageIndex(stored), []
    stored_by_digest = {case.digest: (case, provenance) for case, provenance in stored}
    edited_digests, crop_digests = set(), []
    for crop, provenance in stored:
        source_diagnosis = provenance.source_diagnosis
        if not (source_diagnosis and (location := index.locate_crop(crop, crop.patient, source_diagnosis))):
            continue
        crop_digests.append(crop.digest)
        if crop.diagnosis != source_diagnosis or crop.title:
            digest = location[0].digest
            stored_by_digest[digest], descriptions = _transfer_edits(
                crop,
                source_diagnosis,
                location[1],
                stored_by_digest[digest],
                _read_orientation(writer, digest),
            )
            edited_digests.add(digest)
            conflicts += [(location[0].name, description) for description in descriptions]
    if edited_digests:
        edited_cases = (stored_by_digest[digest] for digest in sorted(edited_digests))
        writer.write_records([CaseRecord(case, provenance=provenance) for case, provenance in edited_cases])
    if crop_digests:
        writer.remove_cases(crop_digests)
    return conflicts


def _read_orientation(writer: LibraryWriter, digest: str) -> Orientation:
    """Return the mapping from an image's stored orientation, which its crops have, to its working grid."""
    tiles = writer.read_masked_tiles(digest, writer.read_anatomy(digest).breast)
    return tiles.layout.grid.orientation if tiles else Orientation()


def _transfer_edits(
    crop: Case,
    source_diagnosis: Diagnosis,
    image_circle: Circle,
    whole_image: StoredCase,
    orientation: Orientation,
) -> tuple[StoredCase, list[str]]:
    """Return `whole_image` with the crop's changes to `source_diagnosis`, and any conflicts."""
    crop_circle = source_diagnosis.lesions[0].circle or image_circle

    def to_image_grid(circle: Circle) -> Circle:
        if circle == crop_circle:
            return image_circle
        # In a 1 x 1 array, a flip negates the offset from the lesion's center.
        x, y = orientation.apply_to_point((circle.x - crop_circle.x, circle.y - crop_circle.y), (1, 1))
        return Circle(image_circle.x + x, image_circle.y + y, circle.radius)

    current = history.get_case_labels(*whole_image)
    base, edit = (
        merging.transform_circles(item, to_image_grid) for item in (source_diagnosis, crop.diagnosis)
    )
    # Text is joined below instead of merged. A normal crop does not make the whole image normal.
    edit = replace(edit, note=base.note, normal=False)
    merged, conflicts = merging.merge_concurrent_edit(
        CaseLabels(base), CaseLabels(edit), current, prefer_edit=True
    )
    diagnosis = replace(merged.diagnosis, note=_join_texts(current.diagnosis.note, crop.diagnosis.note, "\n"))
    labels = merging.apply_user_edit(current, diagnosis, _join_texts(current.title, crop.title, "; "))
    return history.relabel_case(*whole_image, labels, "edit"), conflicts


def _join_texts(first: str, second: str, separator: str) -> str:
    return first if second in first else separator.join(filter(None, (first, second)))
