"""Reimport of an image that is already stored: choosing which pixels to keep, and merging labels."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from mammoview.library import analysis, privacy
from mammoview.library.analysis import AnalyzedImage
from mammoview.library.labels import history, merging
from mammoview.library.patients.fingerprints import find_relative_orientation
from mammoview.store import CaseProvenance, CaseRecord, LibraryWriter, compute_case_key
from mammoview.store.case_serialization import is_pseudonym
from mammoview.store.provenance import TileCoverage
from mammoview.store.records import unpack_anatomy
from mammoview.values import ArrayTable
from mammoview.values.cases import Case, Diagnosis, SourceEntry
from mammoview.values.geometry import Circle, Grid, Orientation
from mammoview.values.image import Mammogram
from mammoview.values.segmentation import Anatomy


@dataclass(frozen=True, eq=False)
class IncomingImage:
    """An analyzed image that awaits ingestion, with the origin of its labels."""

    entry: SourceEntry
    analyzed_image: AnalyzedImage
    label_source: Literal["source", "user", "user, in addition"]
    tile_coverage: TileCoverage = "breast"
    source_key: str = ""


@dataclass(frozen=True, eq=False)
class ReimportResult:
    """The record to write, whether it changes labels or outlines, and descriptions of conflicts."""

    record: CaseRecord
    is_updated: bool
    conflicts: list[str]


def has_tiles(
    writer: LibraryWriter, case: Case, provenance: CaseProvenance, tile_coverage: TileCoverage
) -> bool:
    """Return whether `case` has stored tiles with at least `tile_coverage`."""
    return provenance.tile_coverage in ("breast", tile_coverage) and writer.has_tiles(case.digest)


def reimport_image(
    writer: LibraryWriter, incoming: IncomingImage, new: CaseRecord, old: Case, old_provenance: CaseProvenance
) -> ReimportResult:
    """Merge an incoming image with the stored case `old`.

    `new` is the record that would be written if the image were not yet stored.
    """
    image, new_diagnosis = incoming.analyzed_image, new.case.diagnosis
    case, provenance = _merge_metadata(incoming, new, old, old_provenance)
    if image.packed_anatomy is None:
        case, provenance, conflicts = _merge_labels(writer, incoming, case, provenance, new.case)
        scale = "stated" if image.spacing_source == "stated" else case.scale
        return ReimportResult(
            CaseRecord(replace(case, scale=scale), provenance=provenance),
            _has_label_changes(old, case),
            conflicts,
        )

    stored_anatomy, new_anatomy = writer.read_anatomy(old.digest), unpack_anatomy(image.packed_anatomy)
    orientation = (
        Orientation()
        if "crop" in (stored_anatomy.extent, new_anatomy.extent)
        or np.array_equal(stored_anatomy.pixels, new_anatomy.pixels)
        else find_relative_orientation(stored_anatomy, new_anatomy)
    )
    to_new_grid = Grid(stored_anatomy.pixels.shape, new_anatomy.pixels.shape, orientation)
    same_grid = orientation == Orientation() and stored_anatomy.pixels.shape == new_anatomy.pixels.shape
    on_new_grid = (
        (case, provenance)
        if same_grid
        else history.map_all_diagnoses(
            case, provenance, _make_diagnosis_transform(to_new_grid.circle_to_working)
        )
    )
    merged = _merge_labels(writer, incoming, *on_new_grid, new.case)

    if _should_replace_pixels(
        incoming, old, old_provenance, stored_anatomy, new_anatomy, merged[0].diagnosis, same_grid
    ):
        case, provenance, conflicts = merged
        is_updated = _has_label_changes(on_new_grid[0], case) or (
            image.has_manual_outline and not analysis.has_same_outlines(stored_anatomy, new_anatomy)
        )
        scale = "stated" if same_grid and old.scale == "stated" else image.spacing_source
        record = _build_replacement_record(
            writer, incoming, new, replace(case, scale=scale), provenance, new_anatomy
        )
        return ReimportResult(record, is_updated, conflicts)

    if not same_grid:
        new_diagnosis = merging.transform_circles(new_diagnosis, to_new_grid.circle_to_stored)
        merged = _merge_labels(writer, incoming, case, provenance, replace(new.case, diagnosis=new_diagnosis))
    case, provenance, conflicts = merged
    if not same_grid and incoming.label_source == "source" and image.spacing_source == "stated":
        conflicts.append("its outline and annotations stay at their scale, though the source states another")
    record = CaseRecord(
        replace(case, scale="stated" if same_grid and image.spacing_source == "stated" else case.scale),
        provenance=provenance,
    )
    if np.array_equal(stored_anatomy.pixels, new_anatomy.pixels) and analysis.has_same_outlines(
        stored_anatomy, new_anatomy
    ):
        record = replace(record, tables=_get_reusable_tables(image, case))
    if (
        image.tiles
        and orientation == Orientation()
        and not has_tiles(writer, old, old_provenance, incoming.tile_coverage)
    ):
        record = _attach_tiles(record, incoming, analysis.read_entry_image(incoming.entry), stored_anatomy)
    return ReimportResult(record, _has_label_changes(old, case), conflicts)


def _merge_metadata(
    incoming: IncomingImage, new: CaseRecord, old: Case, old_provenance: CaseProvenance
) -> tuple[Case, CaseProvenance]:
    """Return the stored case with its name and source retained, updated by the fields that `new` states."""
    new_case, from_source = new.case, incoming.label_source == "source"
    case = replace(old, side=new_case.side or old.side, view=new_case.view or old.view)
    if incoming.entry.public and from_source:
        case = replace(
            case, name=new_case.name, source=new_case.source, patient=new_case.patient, exam=new_case.exam
        )
    elif not incoming.entry.public and is_pseudonym(old.patient):
        uses_new_exam = from_source or new_case.patient != old.patient or not old.exam
        exam = new_case.exam if new_case.exam and uses_new_exam else old.exam
        case = replace(case, patient=new_case.patient, patient_aliases=new_case.patient_aliases, exam=exam)
    provenance = replace(
        old_provenance,
        source_key=incoming.source_key or old_provenance.source_key,
        table_id=new.provenance.table_id or old_provenance.table_id,
        file_name_hashes=tuple(sorted({*old_provenance.file_name_hashes, *new.provenance.file_name_hashes})),
        identifier_hashes=tuple(
            sorted({*old_provenance.identifier_hashes, *new.provenance.identifier_hashes})
        ),
        identity=new.provenance.identity or old_provenance.identity,
    )
    return case, provenance


def _merge_labels(
    writer: LibraryWriter, incoming: IncomingImage, case: Case, provenance: CaseProvenance, new: Case
) -> tuple[Case, CaseProvenance, list[str]]:
    ours, theirs = history.get_case_labels(case, provenance), new.diagnosis
    is_unlabeled = theirs == Diagnosis()
    if incoming.label_source != "source":
        scrubber = privacy.create_case_scrubber(case, provenance, writer.compute_pseudonym)
        theirs = scrubber.scrub_diagnosis(theirs)
        if is_unlabeled or incoming.label_source == "user, in addition":
            theirs = merging.amend_diagnosis(case.diagnosis, theirs)
        labels = merging.apply_user_edit(ours, theirs, scrubber.scrub_text(new.title) or case.title)
        return *history.relabel_case(case, provenance, labels, "edit"), []
    if is_unlabeled:
        return case, provenance, []
    labels, conflicts = merging.merge_source_labels(ours, provenance.source_diagnosis, theirs, new.title)
    return *history.relabel_case(
        case, replace(provenance, source_diagnosis=theirs), labels, "build"
    ), conflicts


def _should_replace_pixels(
    incoming: IncomingImage,
    old: Case,
    provenance: CaseProvenance,
    stored_anatomy: Anatomy,
    new_anatomy: Anatomy,
    diagnosis: Diagnosis,
    same_grid: bool,
) -> bool:
    """Return whether the incoming pixels replace the stored ones. `diagnosis` is merged, on the new grid."""
    image = incoming.analyzed_image
    circles = [lesion.circle for lesion in diagnosis.lesions if lesion.circle]
    if not all(analysis.is_on_breast(circle, new_anatomy.breast) for circle in circles):
        return False
    if incoming.label_source == "source":
        loses_scale = not same_grid and old.scale == "stated" and image.spacing_source == "assumed"
        return not loses_scale and not provenance.has_manual_outline
    if not same_grid:
        # The stored scale may come from a table, where the file's spacing is absent or wrong.
        return image.header.is_manually_calibrated or (
            old.scale == "assumed" and image.spacing_source == "stated"
        )
    is_corrected = image.has_manual_outline and not analysis.has_same_outlines(stored_anatomy, new_anatomy)
    return is_corrected or not all(analysis.is_on_breast(circle, stored_anatomy.breast) for circle in circles)


def _build_replacement_record(
    writer: LibraryWriter,
    incoming: IncomingImage,
    new: CaseRecord,
    case: Case,
    provenance: CaseProvenance,
    new_anatomy: Anatomy,
) -> CaseRecord:
    image, new_provenance = incoming.analyzed_image, new.provenance
    tiles, tile_coverage = image.tiles, new_provenance.tile_coverage
    if provenance.tile_coverage == "breast" or not tiles:
        if tiles and not tiles.is_complete:  # A build never reduces the stored tile coverage.
            tiles = analysis.build_tiles(
                analysis.read_entry_image(incoming.entry),
                image.grid,
                new_anatomy.breast,
                case.diagnosis,
                "breast",
            )
        tiles = tiles or writer.read_masked_tiles(case.digest, new_anatomy.breast)
        tile_coverage = provenance.tile_coverage if tiles else None
    provenance = replace(
        provenance,
        has_manual_outline=new_provenance.has_manual_outline,
        tile_coverage=tile_coverage,
        image_shape=new_provenance.image_shape,
        quality_warnings=new_provenance.quality_warnings,
        fingerprint=new_provenance.fingerprint,
    )
    case = replace(case, extent=new_anatomy.extent)
    return CaseRecord(case, image.packed_anatomy, _get_reusable_tables(image, case), provenance, tiles)


def _attach_tiles(
    record: CaseRecord, incoming: IncomingImage, mammogram: Mammogram, stored_anatomy: Anatomy
) -> CaseRecord:
    grid = replace(incoming.analyzed_image.grid, shape=stored_anatomy.pixels.shape)
    tiles = analysis.build_tiles(
        mammogram, grid, stored_anatomy.breast, record.case.diagnosis, incoming.tile_coverage
    )
    return replace(
        record,
        tiles=tiles,
        provenance=replace(record.provenance, tile_coverage=incoming.tile_coverage, image_shape=grid.shape),
    )


def _get_reusable_tables(image: AnalyzedImage, case: Case) -> dict[tuple[str, str], ArrayTable]:
    """Return the image's tables if they were computed for the circles of `case`, else no tables."""
    has_same_circles = compute_case_key(image.digest, image.diagnosis) == compute_case_key(
        case.digest, case.diagnosis
    )
    return dict(image.tables) if has_same_circles else {}


def _make_diagnosis_transform(transform: Callable[[Circle], Circle]) -> Callable[[Diagnosis], Diagnosis]:
    return lambda diagnosis: merging.transform_circles(diagnosis, transform)


def _has_label_changes(old: Case, new: Case) -> bool:
    return (old.diagnosis, old.title, old.side, old.view) != (new.diagnosis, new.title, new.side, new.view)
